#pragma once

#include <functional>
#include <memory>
#include <string>

#include "proto/control.pb.h"

namespace gpuprof::cli {

struct DaemonOptions {
  std::string
      socket;  // Empty: the default socket if a daemon is there, else none.
  bool no_daemon = false;
};

// The control service: a daemon's, or the same one hosted in this process.
// Every call throws Error.
class Client {
 public:
  // Called for each event. If it throws, the call is cancelled.
  using OnEvent = std::function<void(const v1::CaptureEvent&)>;

  explicit Client(const DaemonOptions& options);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  // Empty when the service is hosted here.
  const std::string& socket() const { return socket_; }

  void capture(const v1::CaptureRequest& request, const OnEvent& on_event);
  void dump(const v1::DumpRequest& request, const OnEvent& on_event);
  v1::ListProcessesResponse list_processes();
  v1::DiagnoseResponse diagnose(int pid);

  // From any thread. Never throws: the capture may have ended already.
  void stop_capture(const std::string& id);

 private:
  struct Channel;

  std::string socket_;
  std::unique_ptr<Channel> channel_;
};

}  // namespace gpuprof::cli
