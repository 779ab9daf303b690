#include "daemon/sampler/sampler.h"

#include <fmt/core.h>

#include <limits>

#include "daemon/sampler/pacer.h"
#include "lib/os/scheduling.h"

namespace gpuprof::sampler {
namespace {

constexpr Nanos kBatchPeriod = 50 * kMillisecond;
constexpr std::size_t kBatchBytes = 1 << 20;
constexpr Nanos kFullSinkPoll = kMillisecond;
constexpr Nanos kLastStopWait = 100 * kMillisecond;
// Agents are linked this long before a set start. Injection and attaching CUPTI
// take time, but the job is traced from then on.
constexpr Nanos kAgentLead = 2 * kSecond;
// Nothing is begun this close to a set start, so as to be on time.
constexpr Nanos kQuietTime = 20 * kMillisecond;
constexpr Nanos kLatenessWorthTelling = 10 * kMillisecond;

}  // namespace

Sampler::Sampler(const Options& options, const StopFlag& stop, BatchSink& sink)
    : options_(options),
      stop_(stop),
      sink_(sink),
      capture_{options},
      tree_(capture_) {
  os::run_promptly();
  tree_.start(batch_);
  if (!os::ThreadProbe::sees_waits()) {
    batch_.notify({ErrorCode::kUnsupported,
                   "this system's /proc does not tell where threads sleep, as "
                   "under gVisor: there are no native stacks, and a wait for "
                   "the GIL shows as blocked",
                   "for those, run the job on a Linux kernel"});
  }
}

// Children must be noticed before their parents exit.
void Sampler::follow_until(Nanos time) {
  while (now() < time && !stop_.is_set() && !tree_.is_empty()) {
    sleep_until(std::min(time, now() + kBatchPeriod));
    if (options_.start != 0 && time - now() < kQuietTime) continue;
    tree_.follow(batch_, now());
    tree_.review(batch_, now());
    if (companion_) companion_->review(tree_.targets(), batch_);
  }
}

void Sampler::begin_companion(Nanos opens) {
  if (options_.make_companion == nullptr || stop_.is_set()) return;
  companion_ = options_.make_companion(capture_, sink_);
  companion_->begin(tree_.targets(), opens, batch_);
}

Nanos Sampler::await_window() {
  if (options_.start == 0) {
    follow_until(now() + options_.delay);
    begin_companion(0);
    return now();
  }
  const Nanos opens = options_.start + options_.delay;
  follow_until(opens - kAgentLead);
  const bool had_passed = now() > opens;
  begin_companion(opens);
  follow_until(opens);
  const Nanos time = now();
  if (had_passed || time - opens > kLatenessWorthTelling) {
    batch_.notify(
        {ErrorCode::kUnavailable,
         fmt::format("the window opened {:.3f} s late{}",
                     to_seconds(time - opens),
                     had_passed ? ": its start had passed by the time the "
                                  "processes were found"
                                : ""),
         "ask for a later start"});
  }
  return time;
}

void Sampler::run(Nanos start) {
  const auto no_match = options_.starting || stop_.is_set()
                            ? std::nullopt
                            : tree_.why_no_job_matches();
  const v1::End::Reason reason = no_match ? v1::End::FAILED
                                 : options_.single_sample
                                     ? sample_once()
                                     : sample_window(start);
  tree_.review(batch_, now());
  if (companion_) companion_->end(batch_);
  tree_.selection().name_those_left_out(batch_);
  if (no_match) {
    batch_.notify(*no_match, true);
  } else if (!tree_.found_python() && (options_.starting || options_.all)) {
    batch_.notify({ErrorCode::kNotPython, "no Python process was seen",
                   options_.all ? "other users' processes need sudo"
                                : "the command must run Python, itself or in a "
                                  "child, for a few milliseconds at least"});
  }
  if (const auto lack = tree_.why_some_are_missing()) {
    batch_.notify(*lack, true);
  }
  capture_.stopper.await_pending_stops(kLastStopWait);
  account_pauses();
  batch_.end = reason;
  sink_.push(std::move(batch_));
}

void Sampler::sample_all(Nanos time) {
  for (Target* target : tree_.targets()) {
    if (!target->has_ended()) target->sample(batch_, time);
  }
}

// Counts the stops that have ended, and returns what the thread that lost most
// has cost the budget.
Nanos Sampler::account_pauses() {
  std::map<std::pair<pid_t, pid_t>, Nanos> by_thread;
  v1::Losses& losses = batch_.losses;
  for (const auto& [pid, tid, length] : capture_.stopper.take_pauses()) {
    by_thread[{pid, tid}] += length;
    losses.set_pauses(losses.pauses() + 1);
    losses.set_paused_ns(losses.paused_ns() + length);
    losses.set_longest_pause_ns(
        std::max<std::uint64_t>(losses.longest_pause_ns(), length));
  }
  Nanos cost = 0;
  for (const auto& [thread, length] : by_thread) {
    const auto target = std::ranges::find(
        tree_.targets(), thread.first,
        [](const Target* one) { return one->process().pid(); });
    if (target == tree_.targets().end()) continue;
    cost = std::max(cost, (*target)->shared().cost_of(length));
  }
  return cost;
}

v1::End::Reason Sampler::sample_once() {
  sample_all(now());
  batch_.ticks.emplace_back();
  for (Target* target : tree_.targets()) {
    if (options_.async_tasks) target->add_async_tasks(batch_);
  }
  // A launcher is known by its children, so the first review may not tell.
  tree_.review(batch_, now());
  return v1::End::WINDOW_OVER;
}

v1::End::Reason Sampler::sample_window(Nanos start) {
  const Nanos end = options_.duration > 0 ? start + options_.duration
                                          : std::numeric_limits<Nanos>::max();
  // An injection's stops came before the window, and count only in its totals.
  account_pauses();
  Pacer pacer(start, options_.rate_hz, options_.max_pause,
              std::random_device()());
  Nanos next_batch = start + kBatchPeriod;
  bool sink_full = false;

  while (true) {
    if (tree_.is_empty()) return v1::End::TARGETS_EXITED;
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
      tree_.follow(batch_, time);
      sample_all(time);
      const Nanos pause = options_.native ? account_pauses() : 0;
      batch_.ticks.push_back(pacer.tick(time, pause, batch_.losses));
    }
    if (is_last) return finish();
    if (time >= next_batch || batch_.bytes() > kBatchBytes) {
      hand_on();
      next_batch = time + kBatchPeriod;
      sink_full = sink_.is_full();
    }
    const Nanos wake = std::min({pacer.due(), next_batch, end});
    // At full speed the tick took longer than the period; spare the clock.
    if (wake - time > 2 * kMicrosecond) sleep_until(wake);
  }
}

void Sampler::hand_on() {
  tree_.follow(batch_, now());
  tree_.review(batch_, now());
  if (companion_) companion_->review(tree_.targets(), batch_);
  Batch next;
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

}  // namespace gpuprof::sampler
