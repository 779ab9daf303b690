#pragma once

#include "lib/analysis/alarms/explanation.h"

namespace gpuprof::analysis {

// Which line a job's slower steps have more of.
Explanation explain_slowdown(const Evidence& evidence,
                             std::span<const LoopPhases> loops,
                             const Alarm& alarm);

}  // namespace gpuprof::analysis
