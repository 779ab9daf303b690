// A job that is bound by collectives which nothing overlaps.
#pragma once

#include <span>
#include <vector>

#include "lib/analysis/collectives/matching.h"
#include "lib/analysis/findings/finding.h"
#include "lib/analysis/ranks/ranks.h"

namespace gpuprof::analysis {

// One at most for each job.
std::vector<Finding> communication_findings(const Evidence& evidence,
                                            const Matching& matching,
                                            std::span<const Job> jobs);

}  // namespace gpuprof::analysis
