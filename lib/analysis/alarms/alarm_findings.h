// What a capture shows of the recorder's alarms, and of processes that died.
#pragma once

#include <span>

#include "lib/analysis/findings/finding.h"
#include "lib/analysis/time/phases/phase_time.h"

namespace gpuprof::analysis {

// Puts first in `findings` the one that explains each alarm, which may be there
// already, and then the deaths.
AlarmVerdict add_alarm_findings(const Evidence& evidence,
                                std::span<const LoopPhases> loops,
                                std::vector<Finding>& findings);

}  // namespace gpuprof::analysis
