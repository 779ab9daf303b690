// What the control service does, apart from how gRPC carries it.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "daemon/service/access.h"
#include "daemon/service/settings.h"
#include "lib/base/error.h"
#include "proto/control.pb.h"

namespace gpuprof::sampler {
struct Options;
class Session;
}  // namespace gpuprof::sampler

namespace gpuprof::service {

// The client's end of a streaming call.
struct EventStream {
  std::function<bool(const v1::CaptureEvent&)>
      send;  // False once the client is gone.
  std::function<bool()> is_cancelled;
};

// One for the whole daemon. Every call is safe from any thread, and throws
// Error.
class Service {
 public:
  // With no `state_directory`, captures are spooled in memory.
  explicit Service(std::string state_directory)
      : state_directory_(std::move(state_directory)) {}

  void capture(const Caller& caller, const v1::CaptureRequest& request,
               const EventStream& stream);
  void dump(const Caller& caller, const v1::DumpRequest& request,
            const EventStream& stream);
  void stop_capture(const Caller& caller, const std::string& id);
  static v1::ListProcessesResponse list_processes(const Caller& caller);
  static v1::DiagnoseResponse diagnose(const Caller& caller, pid_t pid);

  // Holds for captures that begin from now on.
  void configure(Settings settings);

  // Ends every capture cleanly, and refuses new ones.
  void shut_down();

 private:
  struct Running {
    uid_t owner;
    sampler::Session* session = nullptr;  // Null while it attaches.
  };
  class Registration;

  Settings settings();

  void stream_session(const Caller& caller, sampler::Options options,
                      const EventStream& stream);

  const std::string state_directory_;
  std::mutex mutex_;
  Settings settings_;
  std::map<std::string, Running> running_;
  bool shutting_down_ = false;
};

}  // namespace gpuprof::service
