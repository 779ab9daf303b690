#pragma once

#include "lib/analysis/alarms/explanation.h"

namespace gpuprof::analysis {

// Why a job made no progress. It may choose one of `findings`.
Explanation explain_stall(const Evidence& evidence,
                          std::span<const LoopPhases> loops, const Alarm& alarm,
                          std::span<const Finding> findings);

}  // namespace gpuprof::analysis
