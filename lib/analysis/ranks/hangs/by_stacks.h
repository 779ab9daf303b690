// Finds a hang by where the ranks' threads stand.
#pragma once

#include <vector>

#include "lib/analysis/ranks/hangs/hang_search.h"

namespace gpuprof::analysis {

// Returns whether every rank stood still at the end. If so, sets each rank's
// position to the one that it had then.
bool find_standstill(HangSearch& search);

std::vector<Finding> hangs_by_stacks(HangSearch& search, bool stands_still);

}  // namespace gpuprof::analysis
