// A thread has one second a second, so when one line gets cheaper, all the
// others get more of it. Those that kept their proportions show how much more
// work the thread now does.
#pragma once

#include "lib/analysis/diff/noise.h"

namespace gpuprof::diff {

// The largest set of lines whose amounts all changed by one factor.
// Empty if another set, with another factor, is about as large.
std::vector<std::size_t> in_proportion(
    const std::vector<Both<Estimate>>& lines);

}  // namespace gpuprof::diff
