#include "agent/window.h"

#include <atomic>
#include <limits>

#include "agent/allocator/hooks.h"
#include "agent/allocator/snapshot.h"
#include "agent/cupti/tracer.h"
#include "agent/journal/journal.h"
#include "agent/stacks/call_stacks.h"
#include "agent/stacks/python.h"
#include "agent/stream/grpc_call.h"
#include "agent/stream/messages.h"

namespace gpuprof::agent {
namespace {

constexpr Nanos kRequestWait = 5 * kSecond;
constexpr Nanos kSendPeriod = 20 * kMillisecond;
constexpr Nanos kClosingPeriod = 2 * kMillisecond;
constexpr Nanos kHeartbeat = 500 * kMillisecond;
constexpr Nanos kGilWait = 3 * kSecond;
constexpr std::size_t kSnapshotPiece = 1 << 20;
constexpr Nanos kLinger = kSecond;
constexpr Nanos kExitWait = 2 * kSecond;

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
      : call_(call), memory_(request.memory) {
    const auto python = runtime_of(request);
    journal::open(request);
    cupti::open_window(python, memory_);
    if (memory_) allocator::install_hooks();
    if (!python) {
      journal::notify(
          {"its agent does not know this Python, so events have no Python "
           "stacks",
           "restart the job with the agent of this gpuprof"});
    }
    ready = true;
  }
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window() {
    ready = false;
    // Here only if something has thrown.
    if (!closed_) close([] { sleep_for(kClosingPeriod); });
    journal::close();
  }

  void run(Nanos deadline) {
    while (!call_.caller_has_finished() && !call_.is_over() && !exiting &&
           now() < deadline && journal::is_open()) {
      cupti::poll();
      if (memory_) allocator::install_hooks();
      pass_time(said_started_ ? kSendPeriod : kClosingPeriod);
      // Captures that share the window come and go, and move its end.
      while (const auto message = call_.take_message()) {
        if (const auto later = decode_request(*message)) {
          deadline = deadline_of(*later);
        }
      }
    }
    close([this] { pass_time(kClosingPeriod); });
    send_batch();
  }

 private:
  void close(const std::function<void()>& pass_time) {
    allocator::remove_hooks();
    cupti::close_window(exiting, pass_time);
    closed_ = true;
  }
  // While the last batch is still on its way, the journal fills and then drops.
  void pass_time(Nanos time) {
    if (!call_.has_unsent()) send_batch();
    call_.exchange(time);
  }

  void send_batch() {
    const bool has_started = said_started_ || cupti::has_started();
    journal::take(batch_);
    const Definitions& definitions = batch_.definitions;
    if (batch_.events.empty() && definitions.stack_frames.empty() &&
        definitions.strings.empty() && definitions.types.empty() &&
        batch_.devices.empty() && batch_.notices.empty() &&
        batch_.dropped_gpu + batch_.dropped_host + batch_.unfinished_gpu == 0 &&
        has_started == said_started_ && now() - last_sent_ < kHeartbeat) {
      return;
    }
    cupti::convert_times(batch_);
    batch_.started = said_started_ = has_started;
    send(call_, batch_);
    last_sent_ = now();
  }

  GrpcCall& call_;
  bool memory_;
  Batch batch_;
  Nanos last_sent_ = 0;
  bool said_started_ = false;
  bool closed_ = false;
};

void serve_snapshot(GrpcCall& call) {
  const auto send_piece = [&call](std::string_view piece) {
    Batch batch;
    batch.started = true;
    batch.snapshot = piece;
    send(call, batch);
  };
  Nanos last_sent = 0;
  const auto json = allocator::take_snapshot(kGilWait, [&] {
    if (now() - last_sent > kHeartbeat) {
      send_piece({});
      last_sent = now();
    }
    call.exchange(kClosingPeriod);
    return !call.is_over() && !exiting;
  });
  if (!json) {
    Batch batch;
    batch.notices.push_back(
        {"there is no snapshot, because the GIL or the allocator's lock did "
         "not come in time",
         "`gpuprof dump` shows what the job is doing without either"});
    return send(call, batch);
  }
  for (std::size_t at = 0; at < json->size(); at += kSnapshotPiece) {
    send_piece(std::string_view(*json).substr(at, kSnapshotPiece));
  }
}

GrpcCall::Status serve(GrpcCall& call, const control::AgentEndpoint& endpoint) {
  const Nanos patience = now() + kRequestWait;
  std::optional<std::string> message;
  while (!message && !call.is_over() && !exiting && now() < patience) {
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
    serve_snapshot(call);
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
  const Nanos deadline = now() + kExitWait;
  while (serving && now() < deadline) sleep_for(kMillisecond);
}

void abandon_window() {
  serving = ready = exiting = false;
  journal::abandon();
  cupti::abandon();
  allocator::abandon_hooks();
  allocator::abandon_snapshot();
  forget_current_tid();
}

}  // namespace gpuprof::agent
