#include "lib/analysis/time/counted/step_periods.h"
#include "lib/report/viewer/tables/table.h"
#include "lib/report/viewer/tables/tables.h"

namespace gpuprof::report::viewer {

void write_recording_tables(const Scope& scope, Output& output) {
  using analysis::StepPeriod;
  using profile::Alarm;
  const profile::Profile& profile = scope.profile();
  std::vector<std::pair<std::size_t, std::size_t>>
      counters;  // With how many periods.
  std::vector<StepPeriod> periods;
  for (const auto& [process, counts] : profile.recording.step_counts) {
    const std::vector<StepPeriod> own = analysis::periods_of(counts);
    if (own.empty() || !scope.view().is_selected(profile.processes[process])) {
      continue;
    }
    counters.emplace_back(process, own.size());
    periods.insert(periods.end(), own.begin(), own.end());
  }
  Table(output, "stepCounters", counters)
      .column("process", [](const auto& counter) { return counter.first; })
      .column("count", [](const auto& counter) { return counter.second; });
  Table(output, "stepPeriods", periods)
      .rising_column("start", &StepPeriod::start)
      .column("duration", [](const StepPeriod& p) { return p.end - p.start; })
      .column("step", &StepPeriod::step);
  Table(output, "alarms", profile.recording.alarms)
      .column("process", &Alarm::process)
      .column("trigger", [](const Alarm& a) { return name_of(a.trigger); })
      .column("incident", &Alarm::incident)
      .column("from", &Alarm::begin)
      .column("to", &Alarm::end);
}

}  // namespace gpuprof::report::viewer
