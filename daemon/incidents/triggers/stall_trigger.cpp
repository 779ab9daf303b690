#include "daemon/incidents/triggers/stall_trigger.h"

#include <algorithm>

namespace gpuprof::incidents {
namespace {

constexpr std::size_t kFewestStepsJudged = 3;
constexpr std::size_t kStepsRemembered = 15;
constexpr int kGapsOfCountedStall = 4;
// Samples alone may miss the work of many steps in a row.
constexpr int kGapsOfSampledStall = 12;

v1::Alarm stall_of_steps(Nanos begin, Nanos end, bool is_open) {
  v1::Alarm alarm = alarm_of(v1::Alarm::STALL, begin, end, is_open);
  alarm.set_trains(true);
  return alarm;
}

}  // namespace

void StallTrigger::add(Nanos time, Sign sign, Alarms& alarms) {
  const Nanos last = last_sign_.value_or(time);
  if (trains() && time - last >= limit_) {
    alarms.push_back(stall_of_steps(last, time, false));
  }
  last_sign_ = std::max(time, last);
  if (longest_gap_) longest_gap_ = std::max(*longest_gap_, time - last);
  is_counted_ |= sign == Sign::kStep;
  if (sign != (is_counted_ ? Sign::kStep : Sign::kBackward)) return;

  if (const auto gap = std::exchange(longest_gap_, 0)) {
    longest_gaps_.push_back(*gap);
  }
  if (longest_gaps_.size() > kStepsRemembered) longest_gaps_.pop_front();
  if (longest_gaps_.size() < kFewestStepsJudged) return;
  std::vector<Nanos> gaps(longest_gaps_.begin(), longest_gaps_.end());
  std::ranges::sort(gaps);
  limit_ = std::max(kShortestStall, gaps[gaps.size() / 2] *
                                        (is_counted_ ? kGapsOfCountedStall
                                                     : kGapsOfSampledStall));
}

void StallTrigger::check(Nanos time, Alarms& alarms) const {
  if (trains() && last_sign_ && time - *last_sign_ >= limit_) {
    alarms.push_back(stall_of_steps(*last_sign_, time, true));
  }
}

}  // namespace gpuprof::incidents
