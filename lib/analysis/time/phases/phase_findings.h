// Checkpoints and evaluation that take too much of a training job's time.
#pragma once

#include <span>

#include "lib/analysis/findings/finding.h"
#include "lib/analysis/time/phases/phase_time.h"

namespace gpuprof::analysis {

Detected phase_findings(const Evidence& evidence,
                        std::span<const LoopPhases> loops);

}  // namespace gpuprof::analysis
