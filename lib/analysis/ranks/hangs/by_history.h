// Finds a hang by what PyTorch's flight recorder holds of the ranks'
// collectives.
#pragma once

#include <optional>
#include <vector>

#include "lib/analysis/collectives/open_collective.h"
#include "lib/analysis/ranks/hangs/hang_search.h"

namespace gpuprof::analysis {

// Empty unless the job hangs there.
std::optional<OpenCollective> hung_collective(const HangSearch& search,
                                              bool stands_still);

// For a collective that has odd ranks.
std::vector<Finding> hangs_by_history(HangSearch& search,
                                      const OpenCollective& open);

// For one that only ranks outside the capture can be holding up.
std::optional<Finding> hang_on_unseen_ranks(HangSearch& search,
                                            const OpenCollective& open);

}  // namespace gpuprof::analysis
