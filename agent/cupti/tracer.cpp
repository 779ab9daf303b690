#include "agent/cupti/tracer.h"

#include <atomic>
#include <mutex>
#include <utility>

#include "agent/cupti/calls.h"
#include "agent/cupti/clock_map.h"
#include "agent/cupti/records.h"
#include "agent/cupti/subscription.h"
#include "agent/journal/journal.h"
#include "agent/process/thread.h"
#include "agent/stacks/python.h"
#include "lib/arch/cpu.h"

namespace gpuprof::agent::cupti {
namespace {

constexpr Nanos kPollPeriod = 100 * kMillisecond;
// The daemon gives an agent a second more than this.
constexpr Nanos kAttachTimeout = 4 * kSecond;
constexpr Nanos kDrainTimeout = kSecond;
constexpr Nanos kFinalizeTimeout = 500 * kMillisecond;
constexpr Nanos kCloseTimeout = 2 * kSecond;

// While it is switching on or off, a thread of its own has CUPTI. That thread
// can outlast the window, and any number of later ones.
enum class Phase { kOff, kSwitchingOn, kOn, kSwitchingOff };

// Never destroyed: CUPTI calls back until the process is gone.
struct Tracer {
  // Held to leave kOff or kOn, and to use CUPTI in kOn. No callback takes it.
  std::mutex mutex;
  std::atomic<Phase> phase = Phase::kOff;
  std::atomic<Nanos> switching_since = 0;
  // A window is open, and has neither been refused CUPTI nor given it up.
  std::atomic<bool> is_wanted = false;
  std::atomic<bool> is_disabled = false;
  // Another profiler needs CUPTI, so switching off must not linger.
  std::atomic<bool> handover_wanted = false;
  Subscription subscription;

  // Of the window.
  std::optional<JobProfilers> job_profilers;
  std::atomic<bool> memory = false;
  std::atomic<bool> has_traced = false;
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
    const Result result = t.subscription.library().get_timestamp(&time);
    const auto cycles = static_cast<Nanos>(arch::read_cycle_counter());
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

void begin_switch(Tracer& t, Phase phase) {
  t.switching_since = now();
  t.phase = phase;
}

// Flushing never waits for the device. Returns whether all work has ended.
bool collect(Tracer& t, const std::function<bool()>& is_complete,
             const std::function<bool()>& wait) {
  const Library& cupti = t.subscription.library();
  const Nanos deadline = now() + kDrainTimeout;
  bool all_ended = false;
  do {
    const bool may_be_all = is_complete();
    cupti.flush_all(0);
    read_clocks(t);
    all_ended = may_be_all && buffers_lent() <= 0;
  } while (!all_ended && now() < deadline && wait());
  record_calls(false);
  collect_last_buffers(!all_ended);
  read_clocks(t);
  return all_ended;
}

void disable() {
  tracer().subscription.disable_activities();
  tracer().is_disabled = true;
}

void detach(Tracer& t, bool all_ended) {
  const std::optional<DetachObstacle> obstacle =
      all_ended ? t.subscription.why_not_finalize()
                : DetachObstacle::kWorkRemains;
  if (!obstacle) {
    const auto keep_waiting = [] {
      return !tracer().handover_wanted && journal::is_open();
    };
    if (run_after_device_synchronize([] { tracer().subscription.finalize(); },
                                     kFinalizeTimeout, keep_waiting)) {
      return;
    }
  }
  if (t.has_traced && !t.handover_wanted) {
    journal::notify(
        {.code = NoticeCode::kCuptiStaysAttached,
         .obstacle = obstacle.value_or(DetachObstacle::kNoSynchronize)});
  }
  while (!t.is_disabled) sleep_for(kPollPeriod / 10);
  t.subscription.library().flush_all(kForcedFlush);
  t.subscription.unsubscribe();
}

void switch_off() {
  Tracer& t = tracer();
  t.is_disabled = false;
  // Disable on another thread, so that finished work is collected even if that
  // call never returns.
  if (start_thread(disable) != 0) disable();
  try {
    detach(t, collect(
                  t, [&] { return t.is_disabled.load(); },
                  [&] {
                    sleep_for(kMillisecond);
                    return !t.handover_wanted;
                  }));
  } catch (const std::bad_alloc&) {
    t.subscription.unsubscribe();
  }
  free_spare_buffers();
  t.phase = Phase::kOff;
}

// Call it with the mutex.
void begin_switching_off(Tracer& t) {
  begin_switch(t, Phase::kSwitchingOff);
  if (start_thread(switch_off) != 0) switch_off();
}

// Runs on the thread that starts torch.profiler, before its first call reaches
// CUPTI, and waits until we have let go. That thread is about to switch
// activities itself, which would wait for the device just the same.
void hand_over() {
  if (instance == nullptr) return;
  Tracer& t = tracer();
  std::unique_lock lock(t.mutex);
  if (t.phase == Phase::kOff) return;
  if (t.is_wanted.exchange(false)) {
    journal::notify({NoticeCode::kTorchProfilerStarted});
  }
  t.handover_wanted = true;
  if (t.phase == Phase::kOn) begin_switching_off(t);
  lock.unlock();
  while (t.phase != Phase::kOff) sleep_for(kMillisecond / 10);
}

void finish_switching_on(Tracer& t) {
  read_clocks(t);
  std::unique_lock lock(t.mutex);
  if (t.is_wanted) {
    t.phase = Phase::kOn;
    if (!t.has_traced.exchange(true) &&
        now() - t.switching_since > kAttachTimeout) {
      journal::notify({NoticeCode::kCuptiAttachedLate});
    }
    return;
  }
  begin_switch(t, Phase::kSwitchingOff);
  lock.unlock();
  switch_off();
}

void refuse(Tracer& t, Notice refusal) {
  t.is_wanted = false;
  journal::notify(std::move(refusal));
  t.phase = Phase::kOff;
}

void switch_on() {
  Tracer& t = tracer();
  try {
    if (auto refusal = t.subscription.begin(t.memory, hand_over)) {
      return refuse(t, std::move(*refusal));
    }
    finish_switching_on(t);
  } catch (const std::bad_alloc&) {
    t.is_wanted = false;
    t.phase = Phase::kOff;
  }
}

void switch_on_call_records() {
  tracer().subscription.enable_call_records();
  finish_switching_on(tracer());
}

// Call it with the mutex. If it returns true, the caller must see to
// switch_on().
bool begin_switching_on(Tracer& t) {
  if (!t.is_wanted || t.phase != Phase::kOff) return false;
  // Newer releases of torch.profiler do not subscribe, so CUPTI would not
  // refuse us, and we would take their buffers.
  if (t.job_profilers && t.job_profilers->torch_profiler_is_on()) {
    refuse(t, {NoticeCode::kTorchProfilerRunning});
  } else if (t.job_profilers && t.job_profilers->has_cupti_python()) {
    refuse(t, {NoticeCode::kCuptiPythonRunning});
  } else {
    t.handover_wanted = false;
    begin_switch(t, Phase::kSwitchingOn);
  }
  return t.is_wanted;
}

bool still_traces(Tracer& t) {
  if (t.phase == Phase::kOn && had_fatal_error()) {
    record_calls(false);  // CUPTI has finalized itself.
    refuse(t, {NoticeCode::kCuptiFatalError});
  }
  return t.phase == Phase::kOn;
}

}  // namespace

void open_window(const std::optional<cpython::Runtime>& python, bool memory) {
  if (instance == nullptr) instance = new Tracer;
  Tracer& t = tracer();
  const std::scoped_lock lock(t.mutex, t.clock_mutex);
  t.is_wanted = true;
  if (python) t.job_profilers.emplace(*python);
  t.memory = memory;
  t.has_traced = false;
  t.next_poll = 0;
  t.clock = t.cycles = {};
}

void poll() {
  Tracer& t = tracer();
  const std::unique_lock lock(t.mutex, std::try_to_lock);
  if (!lock || initializing || !t.is_wanted) return;
  // cupti-python calls CUPTI through ctypes, which we cannot intercept. So we
  // let go as soon as it is imported.
  if (t.phase == Phase::kOn && t.job_profilers &&
      t.job_profilers->has_cupti_python()) {
    t.is_wanted = false;
    t.handover_wanted = true;
    journal::notify({NoticeCode::kCuptiPythonStarted});
    return begin_switching_off(t);
  }
  if (now() < t.next_poll || t.phase == Phase::kSwitchingOn ||
      t.phase == Phase::kSwitchingOff) {
    return;
  }
  t.next_poll = now() + kPollPeriod;
  if (t.phase == Phase::kOff && has_initialized_cuda() &&
      begin_switching_on(t) && start_thread(switch_on) != 0) {
    refuse(t, {NoticeCode::kCuptiThreadFailed});
  }
  if (!still_traces(t)) return;
  t.subscription.library().flush_all(0);
  read_clocks(t);
  if (lacks_correlation_ids() && !t.subscription.has_call_records()) {
    begin_switch(t, Phase::kSwitchingOn);
    if (start_thread(switch_on_call_records) != 0) t.phase = Phase::kOn;
  }
}

bool has_started() {
  const Tracer& t = tracer();
  if (!t.is_wanted || t.phase == Phase::kOn || initializing) return true;
  // Off after a poll, it waits for the job to start CUDA.
  return t.phase == Phase::kOff ? t.next_poll != 0
                                : now() - t.switching_since > kAttachTimeout;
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

void close_window(bool process_exits, const std::function<void()>& pump) {
  Tracer& t = tracer();
  std::unique_lock lock(t.mutex);
  const bool is_on = still_traces(t);
  if (t.is_wanted.exchange(false) && !t.has_traced && t.phase != Phase::kOff) {
    journal::notify({NoticeCode::kCuptiStillAttaching});
  }
  t.job_profilers.reset();
  if (is_on && process_exits) {
    collect(
        t, [] { return true; },
        [&] {
          pump();
          return true;
        });
    return;
  }
  if (is_on) begin_switching_off(t);
  lock.unlock();
  // A thread that has long been in CUPTI is not about to return.
  while (t.phase != Phase::kOff && now() - t.switching_since < kCloseTimeout) {
    pump();
  }
}

void begin_initialization() { initializing = true; }

// There is no context yet, and so no work to wait for.
void end_initialization() {
  if (instance != nullptr) {
    // The agent's thread may hold it for a poll, or be waiting for this very
    // initialisation. It then starts the tracing itself.
    constexpr int kAttempts = 20;
    std::unique_lock lock(tracer().mutex, std::defer_lock);
    for (int i = 0; i < kAttempts && !lock.try_lock(); ++i) {
      sleep_for(kMillisecond);
    }
    if (lock && begin_switching_on(tracer())) {
      lock.unlock();
      switch_on();
    }
  }
  initializing = false;
}

void abandon() {
  instance = nullptr;
  initializing = false;
}

}  // namespace gpuprof::agent::cupti
