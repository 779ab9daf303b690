// How a thread's time divided before an alarm, and during it.
#pragma once

#include <map>

#include "lib/analysis/alarms/explanation.h"

namespace gpuprof::analysis {

// Shares leave out routine breaks.
struct TimeUse {
  using Line = std::pair<Cause, const Frame*>;

  std::map<Line, Nanos> by_line = {};
  Nanos waiting = 0;  // For other ranks. It is at no line.
  Nanos all = 0;
  Nanos breaks = 0;
  double samples = 0;

  double share(Nanos time) const { return to_seconds(time) / to_seconds(all); }
  double share_of(const Line& line) const {
    const auto found = by_line.find(line);
    return found == by_line.end() ? 0 : share(found->second);
  }
  double working_share() const {
    return to_seconds(all) / to_seconds(all + breaks);
  }
};

// Before, and during. Of a single event, the seconds that led to it count as
// during. Either may have no samples.
std::pair<TimeUse, TimeUse> time_use_around(const Alarm& alarm,
                                            const Evidence& evidence,
                                            std::uint32_t thread);

// By more than sampling or a job's own drift would explain.
bool has_risen(double before, double after, const TimeUse& use_before,
               const TimeUse& use_after);

// The lines that took more of the time during the alarm, the largest rise
// first.
std::vector<LineChange> changes_in(const Alarm& alarm, const Evidence& evidence,
                                   std::span<const LoopPhases> loops);

}  // namespace gpuprof::analysis
