// The rank that the others wait for, and the line at which it differs.
#pragma once

#include <vector>

#include "lib/analysis/findings/finding.h"
#include "lib/analysis/ranks/ranks.h"

namespace gpuprof::analysis {

// Marks the ranks that it blames.
std::vector<Finding> straggler_findings(const RankEvidence& evidence, Job& job);

}  // namespace gpuprof::analysis
