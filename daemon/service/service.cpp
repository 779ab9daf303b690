#include "daemon/service/service.h"

#include <fmt/core.h>
#include <malloc.h>

#include "daemon/service/audit.h"
#include "daemon/service/diagnosis.h"
#include "daemon/service/recorder/host_recorder.h"
#include "daemon/service/recorder/incident_publisher.h"
#include "daemon/service/requests.h"
#include "daemon/service/sessions/session_table.h"
#include "daemon/store/rings/recall.h"
#include "daemon/store/spool.h"
#include "daemon/store/store.h"

namespace gpuprof::service {
namespace {

constexpr Nanos kCancellationPoll = 100 * kMillisecond;

// A transfer holds a thread for as long as its client likes, so these are
// limited too, but never before the captures are.
constexpr std::size_t kTransfersPerCapture = 2;

bool send_id(const std::string& id, const EventStream& stream) {
  v1::CaptureEvent event;
  event.set_capture_id(id);
  return stream.send(event);
}

// False if the client went away before the end.
bool send_all(const std::string& id, auto& source, const EventStream& stream) {
  if (!send_id(id, stream)) return false;
  v1::CaptureEvent event;
  while (auto bytes = source.take(kCancellationPoll)) {
    event.set_data(std::move(*bytes));
    if (event.data().empty() ? stream.is_cancelled() : !stream.send(event)) {
      return false;
    }
  }
  return true;
}

// malloc_trim() leaves the top of each thread's arena. Only free() shrinks
// that, past a threshold that would rise by itself to 64 MiB, and never for
// blocks that go to a fast bin.
void keep_arenas_small() {
  ::mallopt(M_TRIM_THRESHOLD, 1 << 20);
  ::mallopt(M_MMAP_THRESHOLD, 4 << 20);
  ::mallopt(M_MXFAST, 0);
}

// malloc_trim() locks every arena in turn, and a thread that holds a target
// stopped may need one. If a stop is under way, a capture has begun, and its
// end will bring us here again.
void return_free_memory() {
  const os::ThreadStopper::Inhibitor no_stops(0);
  if (no_stops.all_have_ended()) ::malloc_trim(0);
}

}  // namespace

// In this order, each outlives whatever refers to it.
struct Service::StoredSession {
  explicit StoredSession(ConcurrencyLimit::Permit taken)
      : permit(std::move(taken)) {}

  ConcurrencyLimit::Permit permit;
  std::optional<store::Store::Writer> writer;
  std::promise<std::optional<Error>> finished;
  std::optional<SessionTable::Entry> session;
};

Service::Service(const std::string& state_directory)
    : state_directory_(state_directory),
      store_(state_directory.empty()
                 ? nullptr
                 : std::make_unique<store::Store>(state_directory)),
      sessions_(std::make_unique<SessionTable>()),
      sampling_("captures and dumps", store_ ? return_free_memory : nullptr),
      transfers_("transfers of captures") {
  if (store_) keep_arenas_small();
}

Service::~Service() { shut_down(); }

void Service::capture(const Caller& caller, const v1::CaptureRequest& request,
                      const EventStream& stream) {
  sampling::Options options = options_for(caller, request);
  if (!store_ && !request.detach()) {
    return stream_unstored(caller, "capture", request.targets(),
                           std::move(options), stream);
  }
  store::Store& store = require_store("--detach");
  const std::string id = store::new_capture_id();
  auto stored = std::make_unique<StoredSession>(permit_sampling(caller));
  const ConcurrencyLimit::Permit transfer = permit_transfer(caller);
  log_sampling(caller, request.detach() ? "detached capture" : "capture", id,
               request.targets(), options);

  options.symbolizer = settings().symbolizer_for(caller.uid);
  SessionTable::Entry& session =
      stored->session.emplace(*sessions_, id, caller.uid);
  store::Store::Writer& writer =
      stored->writer.emplace(store, id, caller.uid, request.targets());
  store::Store::Reader reader(store, caller.uid, id, 0);
  session.start(
      std::move(options),
      [&writer](std::string_view bytes) { writer.append(bytes); },
      [&finished = stored->finished](std::optional<Error> failure) {
        finished.set_value(std::move(failure));
      });
  keep_until_finished(std::move(stored));
  if (request.detach()) {
    send_id(id, stream);
    return;
  }

  const auto lose_client = [&] {
    if (request.duration_ns() == 0) sessions_->stop(caller.uid, id);
  };
  try {
    if (!send_all(id, reader, stream)) return lose_client();
  } catch (...) {
    lose_client();
    throw;
  }
  if (reader.failure()) throw Error(*reader.failure());
}

// A "keeper" thread owns a stored session, since the session cannot be
// destroyed by its own threads, and its call may be gone.
void Service::keep_until_finished(std::unique_ptr<StoredSession> stored) {
  auto keep = [](std::unique_ptr<StoredSession> kept) {
    std::optional<Error> failure = kept->finished.get_future().get();
    // Whoever sees the end finds the targets let go, and the permit free.
    kept->session.reset();
    kept->permit.reset();
    kept->writer->finish(std::move(failure));
  };
  const std::lock_guard lock(mutex_);
  keepers_.remove_if([](const std::future<void>& keeper) {
    return keeper.wait_for(std::chrono::seconds(0)) ==
           std::future_status::ready;
  });
  keepers_.push_back(std::async(std::launch::async, keep, std::move(stored)));
}

void Service::dump(const Caller& caller, const v1::DumpRequest& request,
                   const EventStream& stream) {
  stream_unstored(caller, request.snapshot() ? "snapshot" : "dump",
                  request.targets(), options_for(caller, request), stream);
}

void Service::stream_unstored(const Caller& caller, std::string_view kind,
                              const v1::Targets& targets,
                              sampling::Options options,
                              const EventStream& stream) {
  // In this order, each outlives whatever refers to it.
  const ConcurrencyLimit::Permit permit = permit_sampling(caller);
  const std::string id = store::new_capture_id();
  store::Spool spool;
  SessionTable::Entry session(*sessions_, id, caller.uid);

  log_sampling(caller, kind, id, targets, options);
  options.symbolizer = settings().symbolizer_for(caller.uid);
  session.start(
      std::move(options),
      [&spool](std::string_view bytes) { spool.append(bytes); },
      [&spool](std::optional<Error> failure) {
        spool.close(std::move(failure));
      });
  send_all(id, spool, stream);
}

void Service::recall(const Caller& caller, const v1::RecallRequest& request,
                     const EventStream& stream) {
  // A message for each chunk would take longer than reading them does.
  constexpr std::size_t kMessageBytes = 256 << 10;
  require_store("capturing the past");
  sampling::Options options = options_for(caller, request);
  const ConcurrencyLimit::Permit transfer = permit_transfer(caller);
  const std::string id = store::new_capture_id();
  log_sampling(caller, "recall", id, request.targets(), options);
  const std::shared_ptr<HostRecorder> recorder = this->recorder();
  if (!recorder) {
    throw Error(ErrorCode::kUnsupported,
                "gpuprofd's recorder is off, so it has no past",
                "set recorder.enabled in its configuration, and reload it");
  }

  v1::CaptureEvent event;
  bool has_sent_id = false;
  const auto flush = [&] {
    if ((!std::exchange(has_sent_id, true) && !send_id(id, stream)) ||
        !stream.send(event)) {
      throw Error(ErrorCode::kUnavailable, "the client has gone");
    }
    event.clear_data();
  };
  std::vector<v1::Alarm> alarms;
  for (const auto& incident : store_->incidents(caller.uid)) {
    alarms.insert(alarms.end(), incident->alarms().begin(),
                  incident->alarms().end());
  }
  store::recall(recorder->rings(), caller.uid, request, alarms,
                [&](std::string_view bytes) {
                  if (event.data().size() >= kMessageBytes) flush();
                  event.mutable_data()->append(bytes);
                });
  flush();
}

v1::ListIncidentsResponse Service::list_incidents(const Caller& caller) {
  // gRPC takes no message over 4 MiB.
  constexpr std::size_t kMaxListedBytes = 3 << 20;
  const auto all = require_store("listing incidents").incidents(caller.uid);
  auto first = all.end();
  for (std::size_t bytes = 0;
       first != all.begin() && bytes < kMaxListedBytes;) {
    bytes += (*--first)->ByteSizeLong();
  }
  v1::ListIncidentsResponse response;
  response.set_left_out(first - all.begin());
  response.set_is_recording(settings().recorder.enabled);
  for (; first != all.end(); ++first) *response.add_incidents() = **first;
  return response;
}

void Service::stop_capture(const Caller& caller, const std::string& id) {
  log_request(caller, "stop", id);
  // It may have just ended by itself, which is as good.
  if (!sessions_->stop(caller.uid, id) &&
      !require_store("stopping a stored capture").has(caller.uid, id)) {
    throw store::no_such_capture();
  }
}

v1::ListCapturesResponse Service::list_captures(const Caller& caller) {
  return require_store("listing captures").list(caller.uid);
}

void Service::fetch_capture(const Caller& caller,
                            const v1::FetchCaptureRequest& request,
                            const EventStream& stream) {
  log_request(caller, "fetch", request.capture_id());
  const ConcurrencyLimit::Permit transfer = permit_transfer(caller);
  store::Store::Reader reader(require_store("fetching a capture"), caller.uid,
                              request.capture_id(), request.offset());
  send_all(request.capture_id(), reader, stream);
}

void Service::delete_capture(const Caller& caller, const std::string& id) {
  log_request(caller, "delete", id);
  require_store("deleting a capture").remove(caller.uid, id);
  sessions_->stop(caller.uid, id);
}

v1::ListProcessesResponse Service::list_processes(const Caller& caller) {
  const ConcurrencyLimit::Permit permit = permit_sampling(caller);
  sampling::Options options = options_for(caller);
  options.targets.all = true;
  options.native = false;
  const sampling::SampleBatch batch = sample_once(options);

  std::map<pid_t, v1::Process> latest;
  for (const v1::Process& process : batch.descriptions.processes) {
    latest[process.pid()] = process;
  }
  v1::ListProcessesResponse response;
  for (const auto& [pid, process] : latest) *response.add_processes() = process;
  for (const notices::Notice& notice : batch.notices) {
    *response.add_notices() = notices::to_message(notice);
  }
  return response;
}

v1::DiagnoseResponse Service::diagnose(const Caller& caller, pid_t pid) {
  const ConcurrencyLimit::Permit permit = permit_sampling(caller);
  sampling::Options options = options_for(caller);
  options.native = false;
  if (pid != 0) options.targets.pids = {pid};
  return service::diagnose(options);
}

void Service::configure(Settings settings) {
  if (store_) store_->configure(settings.store);
  const std::lock_guard lock(mutex_);
  if (recorder_) {
    recorder_->configure(settings);
  } else if (store_ && (settings.recorder.enabled ||
                        store::Rings::exist_in(state_directory_))) {
    publisher_ = std::make_unique<IncidentPublisher>(*store_);
    recorder_ = std::make_shared<HostRecorder>(
        state_directory_, settings, HostRecorder::Scope{},
        std::bind_front(&IncidentPublisher::publish, publisher_.get()));
  }
  if (publisher_) publisher_->configure(settings);
  settings_ = std::move(settings);
}

std::shared_ptr<HostRecorder> Service::recorder() {
  const std::lock_guard lock(mutex_);
  return recorder_;
}

Settings Service::settings() {
  const std::lock_guard lock(mutex_);
  return settings_;
}

store::Store& Service::require_store(std::string_view needed_for) {
  if (store_) return *store_;
  throw Error(ErrorCode::kUnsupported,
              fmt::format("{} needs gpuprofd, and none is in use", needed_for),
              "start gpuprofd or name its --socket, and leave out --no-daemon");
}

ConcurrencyLimit::Permit Service::permit_sampling(const Caller& caller) {
  const Settings limits = settings();
  return sampling_.take(caller.uid, limits.max_captures,
                        limits.max_captures_per_user);
}

ConcurrencyLimit::Permit Service::permit_transfer(const Caller& caller) {
  const Settings limits = settings();
  return transfers_.take(caller.uid, kTransfersPerCapture * limits.max_captures,
                         kTransfersPerCapture * limits.max_captures_per_user);
}

void Service::shut_down() {
  sessions_->close();
  std::shared_ptr<HostRecorder> recorder;  // It ends once the lock is released.
  const std::lock_guard lock(mutex_);
  recorder.swap(recorder_);
}

}  // namespace gpuprof::service
