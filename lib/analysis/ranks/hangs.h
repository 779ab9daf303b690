// A job in which nothing moves, and the rank that it is stuck on.
#pragma once

#include <set>
#include <span>
#include <vector>

#include "lib/analysis/findings/finding.h"
#include "lib/analysis/ranks/ranks.h"

namespace gpuprof::analysis {

// Marks the ranks that it blames, and sets each rank's position to the one that
// it had in the standstill.
std::vector<Finding> hang_findings(const RankEvidence& evidence, Job& job);

// Says why there is no flight recorder, where the job hangs or may hang.
std::optional<Withheld> withheld_history(const Profile& profile,
                                         const Job& job);

// Removes each finding of `of_ranks` about a rank that is `hung` by one of the
// deadlocks among `findings`. That one then tells which ranks wait.
void merge_into_deadlocks(const Profile& profile,
                          const std::set<const Process*>& hung,
                          std::vector<Finding>& of_ranks,
                          std::span<Finding> findings);

}  // namespace gpuprof::analysis
