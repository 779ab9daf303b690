#pragma once

#include <span>
#include <vector>

#include "lib/analysis/findings/finding.h"
#include "lib/analysis/time/steps.h"

namespace gpuprof::analysis {

// Adds the longest standstills to the other findings of time. Where a stall and
// one of those are about the same time, only the one that tells more is kept.
void add_stalls(const Evidence& evidence, std::span<const Steps> steps,
                std::vector<Finding>& findings);

}  // namespace gpuprof::analysis
