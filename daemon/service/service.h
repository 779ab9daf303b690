// What the control service does, apart from how gRPC carries it.
#pragma once

#include <functional>
#include <future>
#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "daemon/service/access.h"
#include "daemon/service/sessions/concurrency_limit.h"
#include "daemon/service/settings.h"
#include "lib/base/error.h"
#include "proto/control.pb.h"

namespace gpuprof::sampling {
struct Options;
}  // namespace gpuprof::sampling

namespace gpuprof::store {
class Store;
}  // namespace gpuprof::store

namespace gpuprof::service {

class HostRecorder;
class IncidentPublisher;
class SessionTable;

// The client's end of a streaming call.
struct EventStream {
  // Returns false once the client is gone.
  std::function<bool(const v1::CaptureEvent&)> send;
  std::function<bool()> is_cancelled;
};

// One for the whole daemon. Every call is safe from any thread, and throws
// Error.
class Service {
 public:
  // With no `state_directory` there is no store: a capture waits in memory for
  // its client, and ends with its call.
  explicit Service(const std::string& state_directory);
  // Ends the captures that are left, and waits until they are stored.
  ~Service();

  void capture(const Caller& caller, const v1::CaptureRequest& request,
               const EventStream& stream);
  void dump(const Caller& caller, const v1::DumpRequest& request,
            const EventStream& stream);
  void recall(const Caller& caller, const v1::RecallRequest& request,
              const EventStream& stream);
  v1::ListIncidentsResponse list_incidents(const Caller& caller);
  void stop_capture(const Caller& caller, const std::string& id);
  v1::ListCapturesResponse list_captures(const Caller& caller);
  void fetch_capture(const Caller& caller,
                     const v1::FetchCaptureRequest& request,
                     const EventStream& stream);
  void delete_capture(const Caller& caller, const std::string& id);
  v1::ListProcessesResponse list_processes(const Caller& caller);
  v1::DiagnoseResponse diagnose(const Caller& caller, pid_t pid);

  // The store's limits hold at once, and the rest for captures that begin from
  // now on. Stored captures do not expire before the first call.
  void configure(Settings settings);

  // Null unless the recorder has been on.
  std::shared_ptr<HostRecorder> recorder();

  // Ends every capture cleanly, and refuses new ones.
  void shut_down();

 private:
  struct StoredSession;

  Settings settings();
  store::Store& require_store(std::string_view needed_for);
  ConcurrencyLimit::Permit permit_sampling(const Caller& caller);
  ConcurrencyLimit::Permit permit_transfer(const Caller& caller);

  void stream_unstored(const Caller& caller, std::string_view kind,
                       const v1::Targets& targets, sampling::Options options,
                       const EventStream& stream);
  void keep_until_finished(std::unique_ptr<StoredSession> stored);

  const std::string state_directory_;
  const std::unique_ptr<store::Store> store_;
  const std::unique_ptr<SessionTable> sessions_;
  std::unique_ptr<IncidentPublisher>
      publisher_;  // For as long as the recorder.
  ConcurrencyLimit sampling_;
  ConcurrencyLimit transfers_;
  std::mutex mutex_;
  Settings settings_;
  // Null until it is enabled, unless an earlier daemon has left rings.
  std::shared_ptr<HostRecorder> recorder_;
  std::list<std::future<void>> keepers_;  // Last: they use all of the above.
};

}  // namespace gpuprof::service
