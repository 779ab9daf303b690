#pragma once

#include "lib/analysis/time/steps.h"

namespace gpuprof::analysis {

// Needs at least one.
Nanos median_of(std::vector<Step> steps);

// Sets the median, marks the slow steps, and finds what they have more of.
void find_slow_steps(const Evidence& evidence, Steps& result);

}  // namespace gpuprof::analysis
