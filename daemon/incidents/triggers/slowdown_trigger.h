#pragma once

#include "daemon/incidents/triggers/trigger.h"
#include "lib/analysis/time/counted/step_periods.h"

namespace gpuprof::incidents {

// Most of a process's recent steps are slower than its earlier ones. Quantiles
// keep a checkpoint or an evaluation from counting.
class SlowdownTrigger {
 public:
  void add(const profile::StepCount& count, Alarms& alarms);
  void check(Alarms& alarms) const;

  // The median of late. Zero if unknown.
  Nanos recent_step() const;

 private:
  using Periods = std::span<const analysis::StepPeriod>;

  Periods recent() const;
  Periods since(Nanos time) const;
  void follow(const analysis::StepPeriod& period);
  void look_for_slowdown();
  void follow_slowdown(v1::Alarm& alarm);

  analysis::StepPeriods joiner_;
  std::vector<analysis::StepPeriod> periods_;
  std::optional<v1::Alarm> alarm_;
};

}  // namespace gpuprof::incidents
