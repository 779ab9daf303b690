#include "lib/analysis/time/counted/step_periods.h"

#include <algorithm>
#include <cmath>

namespace gpuprof::analysis {

std::optional<StepPeriod> StepPeriods::add(const StepCount& count) {
  constexpr Nanos kShortestPeriod = 2 * kSecond;
  const StepPeriod next{count.time, count.time};
  if (!open_ || count.steps == 0) {
    open_ = next;
    return std::nullopt;
  }
  open_->end = count.time;
  open_->steps += count.steps;
  if (open_->end - open_->start < kShortestPeriod) return std::nullopt;
  return std::exchange(*open_, next);
}

std::vector<StepPeriod> periods_of(std::span<const StepCount> counts) {
  std::vector<StepPeriod> periods;
  StepPeriods joiner;
  for (const StepCount& count : counts) {
    if (const auto period = joiner.add(count)) periods.push_back(*period);
  }
  return periods;
}

bool made_steps(const Profile& profile, std::size_t process, Nanos from,
                Nanos to) {
  // A count is read up to a tenth of a second late, and a sample as much early.
  constexpr Nanos kSlack = 300 * kMillisecond;
  const auto counts = profile.recording.step_counts.find(process);
  if (counts == profile.recording.step_counts.end()) return false;
  const auto next = std::ranges::upper_bound(counts->second, from + kSlack, {},
                                             &StepCount::time);
  return next != counts->second.end() && next->time < to - kSlack;
}

Nanos step_quantile(std::span<const StepPeriod> periods, double share) {
  if (periods.empty()) return 0;
  std::vector<Nanos> times(periods.size());
  std::ranges::transform(periods, times.begin(), &StepPeriod::step);
  const auto nth = times.begin() +
                   std::lround(share * static_cast<double>(times.size() - 1));
  std::ranges::nth_element(times, nth);
  return *nth;
}

}  // namespace gpuprof::analysis
