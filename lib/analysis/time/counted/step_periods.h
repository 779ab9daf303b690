// Step times from an optimizer's counter. It is read ten times a second, so
// only a run of steps has an exact time.
#pragma once

#include <span>
#include <vector>

#include "lib/analysis/query/model.h"

namespace gpuprof::analysis {

// Whole steps in a row.
struct StepPeriod {
  Nanos start = 0;
  Nanos end = 0;
  std::int64_t steps = 0;

  Nanos step() const { return (end - start) / steps; }
};

// Joins counts into periods of at least two seconds, and so within 5%.
class StepPeriods {
 public:
  // Returns the period that this count ends, if any.
  std::optional<StepPeriod> add(const StepCount& count);

 private:
  std::optional<StepPeriod> open_;
};

std::vector<StepPeriod> periods_of(std::span<const StepCount> counts);

// Whether the process's counter shows that it went on between the two times.
// The step that ended as they began does not count.
bool made_steps(const Profile& profile, std::size_t process, Nanos from,
                Nanos to);

// The step time that this share of the periods do not exceed. Zero of none.
Nanos step_quantile(std::span<const StepPeriod> periods, double share);

}  // namespace gpuprof::analysis
