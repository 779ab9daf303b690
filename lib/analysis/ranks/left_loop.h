// Ranks that have left a loop in which the others still wait, as when their
// data has run out.
#pragma once

#include <optional>

#include "lib/analysis/findings/rank_details.h"
#include "lib/analysis/ranks/ranks.h"

namespace gpuprof::analysis {

// By the ranks' last stacks. `open` may be null.
std::optional<Hang::LeftLoop> find_left_loop(const RankEvidence& evidence,
                                             const Job& job,
                                             const OpenCollective* open);

}  // namespace gpuprof::analysis
