// Steps as PyTorch's own frames show them, without --step-function.
#pragma once

#include "lib/analysis/time/steps/observations.h"

namespace gpuprof::analysis {

std::vector<Episode> backward_passes(const Evidence& evidence,
                                     const Observations& seen);

// Empty unless the observations tell them apart.
std::vector<Step> steps_by_optimizer(const Evidence& evidence,
                                     const Observations& seen);

}  // namespace gpuprof::analysis
