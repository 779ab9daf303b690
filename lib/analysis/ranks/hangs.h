// A job in which nothing moves, and the rank that it is stuck on.
#pragma once

#include <vector>

#include "lib/analysis/findings/finding.h"
#include "lib/analysis/ranks/ranks.h"

namespace gpuprof::analysis {

// Marks the ranks that it blames, and sets each rank's position to the one that
// it had in the standstill.
std::vector<Finding> hang_findings(const RankEvidence& evidence, Job& job);

}  // namespace gpuprof::analysis
