#include "agent/window.h"

#include <atomic>
#include <limits>
#include <optional>

#include "agent/allocator/hooks.h"
#include "agent/allocator/snapshot.h"
#include "agent/cupti/tracer.h"
#include "agent/graph_hooks/watcher.h"
#include "agent/graphs/notes.h"
#include "agent/host/host_pool.h"
#include "agent/journal/journal.h"
#include "agent/operators/callbacks.h"
#include "agent/operators/operators.h"
#include "agent/stacks/call_stacks.h"
#include "agent/stacks/python.h"
#include "agent/stream/grpc_call.h"
#include "agent/stream/messages.h"
#include "agent/stream/snapshot_messages.h"

namespace gpuprof::agent {
namespace {

constexpr Nanos kRequestTimeout = 5 * kSecond;
constexpr Nanos kSendPeriod = 20 * kMillisecond;
constexpr Nanos kClosingPeriod = 2 * kMillisecond;
constexpr Nanos kHeartbeat = 500 * kMillisecond;
constexpr Nanos kGilTimeout = 3 * kSecond;

constexpr Nanos kLinger = kSecond;
constexpr Nanos kExitTimeout = 2 * kSecond;

std::atomic<bool> serving = false;
std::atomic<bool> ready = false;
std::atomic<bool> exiting = false;

void send(GrpcCall& call, const Batch& batch) {
  call.send([&batch](std::string& bytes) { encode_batch(batch, bytes); });
}

Nanos deadline_of(const Request& request) {
  return request.limit > 0 ? now() + request.limit
                           : std::numeric_limits<Nanos>::max();
}

class Window {
 public:
  Window(GrpcCall& call, const Request& request)
      : call_(call), request_(request), memory_(request.memory) {
    const auto python = runtime_of(request);
    if (request.operators) python_for_operators_ = python;
    journal::open(request);
    // First, so that no launch lacks its operator.
    install_operators();
    cupti::open_window(python, memory_);
    if (memory_) {
      allocator::install_hooks();
      host_.emplace(python.has_value());
    }
    if (!python) journal::notify({NoticeCode::kPythonUnknown});
    ready = true;
  }
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window() {
    ready = false;
    // It is still open only if run() has thrown.
    if (!closed_) close([] { sleep_for(kClosingPeriod); });
    journal::close();
  }

  void run(Nanos deadline) {
    while (!call_.caller_has_finished() && !call_.is_over() && !exiting &&
           now() < deadline && journal::is_open()) {
      install_operators();
      cupti::poll();
      has_started_ = has_started_ || cupti::has_started();
      operators::record_each_call(has_started_);
      if (memory_) allocator::install_hooks();
      pump(said_started_ ? kSendPeriod : kClosingPeriod);
      // Captures that share the window come and go, and move its end.
      while (const auto message = call_.take_message()) {
        if (const auto later = decode_request(*message)) {
          deadline = deadline_of(*later);
        }
      }
    }
    close([this] { pump(kClosingPeriod); });
    send_batch();
  }

 private:
  void install_operators() {
    if (!python_for_operators_) return;
    operators::install(*python_for_operators_, request_, end_window_for_exit);
  }
  void close(const std::function<void()>& pump) {
    operators::record_each_call(false);
    allocator::remove_hooks();
    host_.reset();
    cupti::close_window(exiting, pump);
    operators::remove(exiting);
    closed_ = true;
  }
  // While the last batch is still on its way, the journal fills and then drops.
  void pump(Nanos time) {
    if (!call_.has_unsent()) {
      send_batch();
      if (host_) host_->poll();
    }
    call_.exchange(time);
  }

  void send_batch() {
    journal::take(batch_);
    const Definitions& definitions = batch_.definitions;
    if (batch_.events.empty() && definitions.stack_frames.empty() &&
        definitions.strings.empty() && definitions.types.empty() &&
        batch_.devices.empty() && batch_.notices.empty() &&
        batch_.dropped_gpu + batch_.dropped_host + batch_.unfinished_gpu == 0 &&
        has_started_ == said_started_ && now() - last_sent_ < kHeartbeat) {
      return;
    }
    cupti::convert_times(batch_);
    batch_.started = said_started_ = has_started_;
    send(call_, batch_);
    last_sent_ = now();
  }

  graph_hooks::WatchingPaused paused_;
  GrpcCall& call_;
  const Request& request_;
  bool memory_;
  std::optional<cpython::Runtime> python_for_operators_;
  std::optional<host::HostPool> host_;
  Batch batch_;
  Nanos last_sent_ = 0;
  bool has_started_ = false;
  bool said_started_ = false;
  bool closed_ = false;
};

void serve_snapshot(GrpcCall& call, const Request& request) {
  Batch heartbeat;
  heartbeat.started = true;
  Nanos last_sent = 0;
  const auto snapshot = allocator::take_snapshot(kGilTimeout, [&] {
    if (now() - last_sent > kHeartbeat) {
      send(call, heartbeat);
      last_sent = now();
    }
    call.exchange(kClosingPeriod);
    return !call.is_over() && !exiting;
  });
  if (!snapshot) {
    Batch batch;
    batch.notices.push_back({NoticeCode::kSnapshotTimedOut});
    return send(call, batch);
  }
  for (const std::string& batch : request.reads_snapshot_pieces
                                      ? encode_snapshot(*snapshot)
                                      : encode_snapshot_as_json(*snapshot)) {
    call.send([&batch](std::string& bytes) { bytes += batch; });
  }
}

GrpcCall::Status serve(GrpcCall& call, const control::AgentEndpoint& endpoint) {
  const Nanos deadline = now() + kRequestTimeout;
  std::optional<std::string> message;
  while (!message && !call.is_over() && !exiting && now() < deadline) {
    call.exchange(kSendPeriod);
    message = call.take_message();
  }
  const auto request = decode_request(message.value_or(""));
  if (exiting || !request ||
      request->token !=
          std::string_view(endpoint.token.data(), endpoint.token.size())) {
    return GrpcCall::kDenied;
  }
  if (request->snapshot) {
    serve_snapshot(call, *request);
    return GrpcCall::kOk;
  }
  Window(call, *request).run(deadline_of(*request));
  return GrpcCall::kOk;
}

}  // namespace

void serve_window(PrivateFd connection,
                  const control::AgentEndpoint& endpoint) {
  serving = true;
  try {
    GrpcCall call(std::move(connection), "/gpuprof.v1.Agent/Watch");
    const GrpcCall::Status status = serve(call, endpoint);
    call.finish(status);
    // A daemon that is suspended still gets the rest when it goes on.
    while (status == GrpcCall::kOk && !call.is_over()) {
      call.exchange(kSendPeriod);
    }
    // Were we to close first, a write of the caller's could fail, and it would
    // discard what it had yet to read.
    for (const Nanos deadline = now() + kLinger;
         call.is_connected() && now() < deadline;) {
      call.exchange(kSendPeriod);
    }
  } catch (const std::exception&) {
    // Out of memory. The daemon sees the connection close.
  }
  serving = false;
}

bool window_is_ready() { return ready; }

void end_window_for_exit() {
  if (exiting.exchange(true)) return;
  const Nanos deadline = now() + kExitTimeout;
  while (serving && now() < deadline) sleep_for(kMillisecond);
}

void abandon_window(bool had_guard) {
  serving = ready = exiting = false;
  journal::abandon();
  cupti::abandon();
  operators::abandon();
  graph_hooks::abandon_watching();
  graphs::abandon_notes();
  allocator::abandon_hooks();
  allocator::abandon_snapshot();
  host::HostPool::abandon(had_guard);
  forget_current_tid();
}

}  // namespace gpuprof::agent
