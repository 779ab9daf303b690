#include "daemon/sampling/loop/sampler.h"

#include "daemon/sampling/bpf/bpf_support.h"
#include "daemon/sampling/loop/pacer.h"
#include "lib/os/scheduling.h"

namespace gpuprof::sampling {
namespace {

// For a batch in which no thread has changed.
constexpr Nanos kQuietBatchPeriod = 200 * kMillisecond;
constexpr std::size_t kBatchBytes = 1 << 20;
constexpr Nanos kFullSinkPoll = kMillisecond;
constexpr Nanos kPendingStopTimeout = 100 * kMillisecond;
// Sources begin this long before a set start. Injection and attaching CUPTI
// take time, but the job is traced from then on.
constexpr Nanos kSourceLead = 2 * kSecond;
// Nothing is begun this close to a set start, so as to be on time.
constexpr Nanos kQuietTime = 20 * kMillisecond;
constexpr Nanos kMinReportedLateness = 10 * kMillisecond;

// Only a refusal is worth a notice. Most users simply lack the rights.
std::unique_ptr<BpfCopier> copier_for(const Options& options,
                                      notices::Notices& notices) {
  if (!options.native || options.single_sample ||
      options.sampler == v1::SAMPLER_PTRACE) {
    return nullptr;
  }
  if (options.sampler == v1::SAMPLER_BPF) return std::make_unique<BpfCopier>();
  if (why_no_bpf()) return nullptr;
  try {
    return std::make_unique<BpfCopier>();
  } catch (const Error& error) {
    notices.emplace_back(notices::BpfRefused{error});
    return nullptr;
  }
}

}  // namespace

Sampler::Sampler(const Options& options, const StopFlag& stop, BatchSink& sink)
    : options_(options),
      stop_(stop),
      sink_(sink),
      capture_{options, copier_for(options, batch_.notices)},
      targets_(capture_) {
  os::run_promptly();
  targets_.start(batch_);
  if (!os::ThreadProbe::sees_waits()) {
    batch_.notices.emplace_back(notices::WaitsNotVisible{});
  }
}

v1::Sampler Sampler::kind() const {
  if (!options_.native) return v1::SAMPLER_UNSPECIFIED;
  return capture_.copier ? v1::SAMPLER_BPF : v1::SAMPLER_PTRACE;
}

void Sampler::review() {
  targets_.follow(batch_, now());
  targets_.review(batch_, now());
  for (const auto& source : sources_) source->review(targets_.live(), batch_);
}

// Keeps discovering while it waits, since a child can be found only while its
// parent lives.
void Sampler::follow_until(Nanos time) {
  while (now() < time && !stop_.is_set() && !targets_.is_exhausted()) {
    sleep_until(std::min(time, now() + options_.batch_period));
    if (options_.start != 0 && time - now() < kQuietTime) continue;
    review();
  }
}

void Sampler::begin_sources(EventSources sources, Nanos opens) {
  if (stop_.is_set()) return;
  sources_ = std::move(sources);
  for (const auto& source : sources_) {
    source->begin(targets_.live(), opens, batch_);
  }
}

Nanos Sampler::await_window(EventSources sources) {
  if (options_.start == 0) {
    follow_until(now() + options_.delay);
    begin_sources(std::move(sources), 0);
    return now();
  }
  const Nanos opens = options_.start + options_.delay;
  follow_until(opens - kSourceLead);
  const bool had_passed = now() > opens;
  begin_sources(std::move(sources), opens);
  follow_until(opens);
  const Nanos time = now();
  if (had_passed || time - opens > kMinReportedLateness) {
    batch_.notices.emplace_back(notices::WindowLate{time - opens, had_passed});
  }
  return time;
}

void Sampler::run(Nanos start) {
  Scout& scout = targets_.scout();
  std::optional<Error> no_match;
  if (!options_.targets.starting && !stop_.is_set() &&
      !options_.targets.job_ids.empty()) {
    const std::lock_guard lock(scout.tree_mutex());
    no_match = scout.tree().why_no_job_matches();
  }
  const v1::End::Reason reason = no_match ? v1::End::FAILED
                                 : options_.single_sample
                                     ? sample_once()
                                     : sample_window(start);
  targets_.finish(batch_);
  batch_.wait_survey = waits_.survey(targets_.live(), scout.tree());
  for (Target* target : targets_.live()) target->add_crash(batch_);
  for (const auto& source : sources_) source->end(batch_);
  scout.tree().report_missing(no_match, batch_.notices);
  capture_.stopper.await_pending_stops(kPendingStopTimeout);
  account_pauses();
  batch_.end = reason;
  sink_.push(std::move(batch_));
}

void Sampler::sample_all(Nanos time) {
  for (Target* target : targets_.live()) {
    if (!target->has_ended()) target->sample(batch_, time);
  }
}

// Counts the pauses that have ended, and returns what the thread that lost most
// has cost the budget.
Nanos Sampler::account_pauses() {
  v1::Losses& losses = batch_.losses;
  std::vector<os::ThreadStopper::Pause> pauses = capture_.stopper.take_pauses();
  if (capture_.copier) {
    const auto interrupts = capture_.copier->take_pauses();
    losses.set_interrupts(losses.interrupts() + interrupts.size());
    pauses.insert(pauses.end(), interrupts.begin(), interrupts.end());
  }
  std::map<std::pair<pid_t, pid_t>, Nanos> by_thread;
  for (const auto& [pid, tid, length] : pauses) {
    by_thread[{pid, tid}] += length;
    losses.set_pauses(losses.pauses() + 1);
    losses.set_paused_ns(losses.paused_ns() + length);
    losses.set_longest_pause_ns(
        std::max<std::uint64_t>(losses.longest_pause_ns(), length));
  }
  Nanos cost = 0;
  for (const auto& [thread, length] : by_thread) {
    if (Target* target = targets_.with_pid(thread.first)) {
      cost = std::max(cost, target->shared().cost_of(length));
    }
  }
  return cost;
}

// The first tick is free: it must read every thread, however many there are.
Nanos Sampler::cpu_since_last_tick() {
  if (options_.max_cpu >= 1) return 0;
  const Nanos used = now(CLOCK_THREAD_CPUTIME_ID);
  const Nanos before = std::exchange(cpu_at_last_tick_, used);
  return before == 0 ? 0 : used - before;
}

v1::End::Reason Sampler::sample_once() {
  sample_all(now());
  batch_.ticks.emplace_back();
  for (Target* target : targets_.live()) {
    if (options_.async_tasks) target->add_async_tasks(batch_);
  }
  return v1::End::WINDOW_OVER;
}

v1::End::Reason Sampler::sample_window(Nanos start) {
  const Nanos end = options_.duration > 0 ? start + options_.duration : kNever;
  // An injection's stops came before the window, and count only in its totals.
  account_pauses();
  Pacer pacer(start, options_.rate_hz, {options_.max_pause, options_.max_cpu},
              std::random_device()());
  Nanos batch_began = start;
  const auto next_batch = [&] {
    return batch_began + std::max(options_.batch_period, batch_.changes.empty()
                                                             ? kQuietBatchPeriod
                                                             : 0);
  };
  bool sink_full = false;

  while (true) {
    if (targets_.is_exhausted()) return v1::End::TARGETS_EXITED;
    const Nanos time = now();
    const bool is_last = time >= end || stop_.is_set();
    const auto reason = time >= end ? v1::End::WINDOW_OVER : v1::End::STOPPED;
    const auto finish = [&] {
      batch_.unsampled_end = time - pacer.last();
      return reason;
    };
    if (sink_full) {
      if (is_last) return finish();
      sleep_until(time + kFullSinkPoll);
      sink_full = sink_.is_full();
      continue;
    }

    // A last tick at the very end makes the weights add up to the window.
    if (time >= pacer.due() || (is_last && !pacer.is_throttled())) {
      targets_.follow(batch_, time);
      sample_all(time);
      for (const auto& source : sources_) source->tick(targets_.live(), batch_);
      const Nanos pause = options_.native ? account_pauses() : 0;
      batch_.ticks.push_back(
          pacer.tick(time, pause, cpu_since_last_tick(), batch_.losses));
    }
    if (is_last) return finish();
    if (time >= next_batch() || batch_.bytes() > kBatchBytes) {
      send_batch();
      batch_began = time;
      sink_full = sink_.is_full();
    }
    // A batch waits for a tick that is near, which saves a wake-up.
    const Nanos wake =
        std::min({pacer.due(), next_batch() + options_.batch_period / 2, end});
    // At full speed the tick took longer than the period; spare the clock.
    if (wake - time > 2 * kMicrosecond) sleep_until(wake);
  }
}

void Sampler::send_batch() {
  review();
  if (waits_.is_due()) {
    Scout& scout = targets_.scout();
    if (const std::unique_lock lock(scout.tree_mutex(), std::try_to_lock);
        lock) {
      batch_.wait_survey = waits_.survey(targets_.live(), scout.tree());
    }
  }
  SampleBatch next;
  next.first_tick = batch_.first_tick + batch_.ticks.size();
  next.ticks.reserve(batch_.ticks.size());
  next.changes.reserve(batch_.changes.size());
  sink_.push(std::exchange(batch_, std::move(next)));
}

void Sampler::sleep_until(Nanos time) {
  for (Nanos left = time - now(); left > 0 && !stop_.is_set();
       left = time - now()) {
    stop_.wait(left);
  }
}

}  // namespace gpuprof::sampling
