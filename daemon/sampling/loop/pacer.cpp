#include "daemon/sampling/loop/pacer.h"

#include <algorithm>

namespace gpuprof::sampling {
namespace {

// A sample stands for the time since the one before only up to the longer of
// these. Beyond that, whatever the cause, it stands for one period, and the
// rest is a gap.
constexpr Nanos kLongestWeight = 50 * kMillisecond;
constexpr int kLongestWeightInPeriods = 3;
// Unused budget is saved for this long, to absorb a single slow stop.
constexpr Nanos kLongestCredit = 500 * kMillisecond;

}  // namespace

Pacer::Pacer(Nanos start, double rate_hz, Budgets budgets, std::uint32_t seed)
    : period_(static_cast<Nanos>(kSecond / rate_hz)),
      random_(seed),
      last_(start),
      due_(start + jittered_period()),
      pauses_{budgets.pause, start},
      cpu_{budgets.cpu, start} {}

void Pacer::Account::charge(Nanos cost, Nanos time) {
  paid_off = std::max(paid_off, time - kLongestCredit) +
             static_cast<Nanos>(static_cast<double>(cost) / share);
}

// A fixed period could lock onto a loop in the target.
Nanos Pacer::jittered_period() {
  return std::uniform_int_distribution<Nanos>(period_ / 2,
                                              period_ + period_ / 2)(random_);
}

Tick Pacer::tick(Nanos time, Nanos pause, Nanos cpu, v1::Losses& losses) {
  const Nanos delay = time - due_;
  const Nanos interval = time - last_;
  const Nanos weight =
      interval > std::max(kLongestWeight, kLongestWeightInPeriods * period_)
          ? period_
          : interval;
  if (delay > period_) losses.set_late_ticks(losses.late_ticks() + 1);
  if (pauses_.is_binding) {
    losses.set_throttled_ticks(losses.throttled_ticks() + 1);
  } else if (cpu_.is_binding) {
    losses.set_cpu_throttled_ticks(losses.cpu_throttled_ticks() + 1);
  }

  last_ = time;
  // Keep to the schedule, but never catch up in a burst.
  due_ = (delay > period_ ? time : due_) + jittered_period();
  pauses_.charge(pause, time);
  cpu_.charge(cpu, time);
  pauses_.is_binding = pauses_.paid_off > std::max(due_, cpu_.paid_off);
  cpu_.is_binding = cpu_.paid_off > due_;
  due_ = std::max({due_, pauses_.paid_off, cpu_.paid_off});
  return {.weight = weight, .unsampled = interval - weight};
}

}  // namespace gpuprof::sampling
