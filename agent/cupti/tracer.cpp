#include "agent/cupti/tracer.h"

#include <dlfcn.h>
#include <x86intrin.h>

#include <atomic>
#include <mutex>
#include <utility>

#include "agent/cupti/calls.h"
#include "agent/cupti/clock_map.h"
#include "agent/cupti/library.h"
#include "agent/cupti/records.h"
#include "agent/cupti/rival_watch.h"
#include "agent/journal.h"
#include "agent/stacks/native_stack.h"
#include "agent/stacks/python.h"

namespace gpuprof::agent::cupti {
namespace {

constexpr Nanos kPollPeriod = 100 * kMillisecond;
constexpr Nanos kIdleWait = 100 * kMillisecond;
constexpr Nanos kDrainWait = kSecond;
constexpr Nanos kFinalizeWait = 500 * kMillisecond;

// Memsets too when nobody asks: graph nodes of a disabled kind leak until 13.3.
constexpr std::array kWorkKinds = {kKernel, kCopy, kPeerCopy, kMemset};

constexpr const char* kAfterOtherTool = "capture when that tool is not in use";

enum class State { kClosed, kWaitingForDriver, kTracing, kDone };

// Never destroyed: CUPTI calls back until the process is gone.
struct Tracer {
  // Held around every use of CUPTI. No callback takes it.
  std::mutex mutex;
  State state = State::kClosed;
  std::optional<cpython::Runtime> python;
  std::optional<Library> library;
  Subscriber subscriber = nullptr;
  std::uint32_t version = 0;
  bool memory = false;
  bool calls_enabled = false;
  Nanos next_poll = 0;

  std::mutex clock_mutex;
  ClockMap clock;
  // Kineto leaves CUPTI with a clock that counts the CPU's cycles.
  ClockMap cycles;
};

std::atomic<Tracer*> instance = nullptr;
std::atomic<bool> initializing = false;

Tracer& tracer() { return *instance; }

void read_clocks(Tracer& t) {
  constexpr int kAttempts = 5;
  constexpr Nanos kUndisturbed = 5 * kMicrosecond;
  for (int i = 1; i <= kAttempts; ++i) {
    std::uint64_t time = 0;
    const Nanos before = now();
    const Result result = t.library->get_timestamp(&time);
    const auto cycles = static_cast<Nanos>(__rdtsc());
    const Nanos after = now();
    if (after - before > kUndisturbed && i < kAttempts) continue;
    const std::lock_guard lock(t.clock_mutex);
    if (result == kSuccess) {
      t.clock.add(static_cast<Nanos>(time), (before + after) / 2);
    }
    t.cycles.add(cycles, after);
    return;
  }
}

void disable_activities() {
  const Tracer& t = tracer();
  for (const Kind kind : kWorkKinds) t.library->disable(kind);
  t.library->disable(kDevice);
  if (t.memory) t.library->disable(kMemory);
  if (t.calls_enabled) {
    t.library->disable(kRuntimeCall);
    t.library->disable(kDriverCall);
  }
  record_calls(false);
}

void finalize() {
  tracer().library->unsubscribe(tracer().subscriber);
  tracer().library->finalize();
}

void unsubscribe(Tracer& t) {
  enable_callbacks(*t.library, t.subscriber, false);
  t.library->unsubscribe(t.subscriber);
}

// Returns whether all the work that was launched has ended.
bool drain(Tracer& t, const std::function<void()>& pass_time) {
  const Nanos deadline = now() + kDrainWait;
  for (t.library->flush_all(0); buffers_lent() > 0 && now() < deadline;
       t.library->flush_all(0)) {
    read_clocks(t);
    pass_time();
  }
  const bool all_ended = buffers_lent() <= 0;
  t.library->flush_all(kForcedFlush);
  read_clocks(t);
  settle_buffers();
  return all_ended;
}

// Runs on the rival's thread, before its first call reaches CUPTI.
void give_way() {
  if (instance == nullptr) return;
  Tracer& t = tracer();
  const std::lock_guard lock(t.mutex);
  if (t.state != State::kTracing) return;
  t.state = State::kDone;
  disable_activities();
  drain(t, [] { sleep_for(kMillisecond); });
  unsubscribe(t);
  journal::notify(
      {"torch.profiler has started and was given CUPTI, so GPU events end "
       "there",
       kAfterOtherTool});
}

Notice subscription_refusal(Result result) {
  if (result == kOtherSubscriber) {
    return {
        "another tool holds CUPTI (torch.profiler, Nsight Systems, Nsight "
        "Compute or "
        "cuda-gdb), so there are only stacks",
        "capture a job that does not use it; torch.profiler may keep CUPTI "
        "after it has "
        "stopped, unless TEARDOWN_CUPTI=1 is set"};
  }
  return {"CUPTI cannot attach to the CUDA driver (error " +
              std::to_string(result) + "), so there are no GPU events",
          "check with nvidia-smi that the driver works, and is no older than "
          "the job's CUDA"};
}

std::optional<Notice> attach(Tracer& t) {
  Notice why_not;
  if (!t.library) t.library = load_library(why_not);
  if (!t.library) return why_not;
  // Newer releases of it do not subscribe, and we would take their buffers.
  if (t.python && torch_profiler_is_on(*t.python)) {
    return Notice{
        "torch.profiler is recording and needs CUPTI, so there are only stacks",
        kAfterOtherTool};
  }
  // First of all: without a driver, asking for the version has crashed.
  const Library& cupti = *t.library;
  if (const Result result =
          cupti.subscribe(&t.subscriber, on_callback, nullptr);
      result != kSuccess) {
    return subscription_refusal(result);
  }
  if (cupti.get_version(&t.version) != kSuccess || t.version < kOldestVersion ||
      t.version >= kFirstUnknown) {
    cupti.unsubscribe(t.subscriber);
    return Notice{"gpuprof does not know version " + std::to_string(t.version) +
                      " of CUPTI, so there are no GPU events",
                  "use CUDA 11.8 to 13.5, or get a newer gpuprof"};
  }
  if (const auto first_use = std::exchange(on_first_use, nullptr)) first_use();
  hide_from_native_stacks(reinterpret_cast<const void*>(cupti.subscribe));
  watch_for_rivals(cupti.handle, give_way);
  read_clocks(t);

  // Callbacks before activities, so that all work has its launch.
  t.calls_enabled = false;
  record_calls(true);
  enable_callbacks(cupti, t.subscriber, true);
  Result result = register_buffers(cupti);
  if (result == kSuccess) result = cupti.enable(kKernel);
  if (result != kSuccess) {
    record_calls(false);
    unsubscribe(t);
    return Notice{
        "CUPTI refuses to trace kernels (error " + std::to_string(result) + ")",
        "check that this GPU and its virtualization allow tracing"};
  }
  for (const Kind kind : std::span(kWorkKinds).subspan(1)) cupti.enable(kind);
  if (t.memory) cupti.enable(kMemory);
  cupti.enable_and_dump(kDevice);
  return std::nullopt;
}

void start(Tracer& t) {
  if (t.state != State::kWaitingForDriver) return;
  auto refusal = attach(t);
  t.state = refusal ? State::kDone : State::kTracing;
  if (refusal) journal::notify(std::move(*refusal));
}

bool still_traces(Tracer& t) {
  if (t.state == State::kTracing && had_fatal_error()) {
    t.state = State::kDone;  // It has finalized itself.
    record_calls(false);
    journal::notify({"CUPTI met a fatal error, so GPU events end there"});
  }
  return t.state == State::kTracing;
}

// Finalizing waits for every context, inside one of the program's own calls.
const char* why_not_finalize(const Tracer& t, bool all_ended) {
  if (t.version < kSafeToFinalize) {
    return "before CUDA 12.6, detaching it can crash a job with CUDA graphs";
  }
  if (!all_ended) return "work on the GPU had not ended";
  // A graph may have been in capture since before the window.
  if (!saw_work()) return "the GPU was not in use";
  return nullptr;
}

void stop(Tracer& t, const std::function<void()>& pass_time) {
  // Disabling has deadlocked beside a launch, so let the launching thread do
  // it.
  if (!run_after_next_call(disable_activities, kIdleWait, pass_time)) {
    disable_activities();
  }
  const char* reason = why_not_finalize(t, drain(t, pass_time));
  if (reason == nullptr &&
      run_after_next_call(finalize, kFinalizeWait, pass_time)) {
    return;
  }
  unsubscribe(t);
  journal::notify({std::string("tracing is off, but CUPTI stays attached: ") +
                       (reason == nullptr
                            ? "the job made no CUDA call in which to detach it"
                            : reason),
                   t.version < kSafeToFinalize
                       ? "launches may stay a little slower until the job "
                         "ends; CUDA 12.6 avoids that"
                       : "launches may stay a little slower; a capture while "
                         "the GPU is busy detaches it"});
}

}  // namespace

void open_window(const std::optional<cpython::Runtime>& python, bool memory) {
  if (instance == nullptr) instance = new Tracer;
  Tracer& t = tracer();
  const std::scoped_lock lock(t.mutex, t.clock_mutex);
  t.state = State::kWaitingForDriver;
  t.python = python;
  t.memory = memory;
  t.next_poll = 0;
  t.clock = t.cycles = {};
}

void poll() {
  Tracer& t = tracer();
  const std::unique_lock lock(t.mutex, std::try_to_lock);
  if (!lock || initializing || now() < t.next_poll) return;
  t.next_poll = now() + kPollPeriod;
  if (t.state == State::kWaitingForDriver && has_initialized_cuda()) start(t);
  if (!still_traces(t)) return;
  // NVIDIA's guide promises ids only with these records, which we do not read.
  if (lacks_correlation_ids() && !std::exchange(t.calls_enabled, true)) {
    t.library->enable(kRuntimeCall);
    t.library->enable(kDriverCall);
  }
  t.library->flush_all(0);
  read_clocks(t);
}

void convert_times(Batch& batch) {
  Tracer& t = tracer();
  const std::lock_guard lock(t.clock_mutex);
  batch.dropped_gpu += std::erase_if(batch.events, [&](const Event& event) {
    return event.on_gpu && (event.start <= 0 || event.end < event.start);
  });
  auto kept = batch.events.begin();
  for (Event event : batch.events) {
    for (const ClockMap* clock : {&t.clock, &t.cycles}) {
      const auto start =
          event.on_gpu ? clock->convert(event.start) : std::nullopt;
      const auto end = start ? clock->convert(event.end) : std::nullopt;
      if (!end) continue;
      event.start = *start;
      event.end = std::max(*start, *end);
      event.on_gpu = false;
    }
    if (!event.on_gpu) *kept++ = event;
  }
  batch.dropped_gpu += batch.events.end() - kept;
  batch.events.erase(kept, batch.events.end());
}

void close_window(bool process_exits, const std::function<void()>& pass_time) {
  Tracer& t = tracer();
  const std::lock_guard lock(t.mutex);
  if (still_traces(t)) {
    if (process_exits) {
      drain(t, pass_time);
    } else {
      stop(t, pass_time);
    }
  }
  t.state = State::kClosed;
}

void begin_initialization() { initializing = true; }

void end_initialization() {
  if (instance != nullptr) {
    // The agent's thread may hold it for a poll, or be waiting for this very
    // initialisation. It then starts the tracing itself.
    constexpr int kAttempts = 20;
    std::unique_lock lock(tracer().mutex, std::defer_lock);
    for (int i = 0; i < kAttempts && !lock.try_lock(); ++i) {
      sleep_for(kMillisecond);
    }
    if (lock) start(tracer());
  }
  initializing = false;
}

void abandon() {
  instance = nullptr;
  initializing = false;
}

}  // namespace gpuprof::agent::cupti
