#include "daemon/sampling/loop/pacer.h"

#include <algorithm>

namespace gpuprof::sampling {
namespace {

// A sample stands for the time since the one before only up to the longer of
// these. Beyond that, whatever the cause, it stands for one period, and the
// rest is a gap.
constexpr Nanos kLongestWeight = 50 * kMillisecond;
constexpr int kLongestWeightInPeriods = 3;
// Unused pause budget is saved for this long, to absorb a single slow stop.
constexpr Nanos kLongestCredit = 500 * kMillisecond;

}  // namespace

Pacer::Pacer(Nanos start, double rate_hz, double max_pause, std::uint32_t seed)
    : period_(static_cast<Nanos>(kSecond / rate_hz)),
      max_pause_(max_pause),
      random_(seed),
      last_(start),
      due_(start + jittered_period()),
      paid_off_(start) {}

// A fixed period could lock onto a loop in the target.
Nanos Pacer::jittered_period() {
  return std::uniform_int_distribution<Nanos>(period_ / 2,
                                              period_ + period_ / 2)(random_);
}

Tick Pacer::tick(Nanos time, Nanos pause, v1::Losses& losses) {
  const Nanos delay = time - due_;
  const Nanos interval = time - last_;
  const Nanos weight =
      interval > std::max(kLongestWeight, kLongestWeightInPeriods * period_)
          ? period_
          : interval;
  if (delay > period_) losses.set_late_ticks(losses.late_ticks() + 1);
  if (throttled_) losses.set_throttled_ticks(losses.throttled_ticks() + 1);

  last_ = time;
  // Keep to the schedule, but never catch up in a burst.
  due_ = (delay > period_ ? time : due_) + jittered_period();
  paid_off_ = std::max(paid_off_, time - kLongestCredit) +
              static_cast<Nanos>(static_cast<double>(pause) / max_pause_);
  throttled_ = paid_off_ > due_;
  due_ = std::max(due_, paid_off_);
  return {.weight = weight, .unsampled = interval - weight};
}

}  // namespace gpuprof::sampling
