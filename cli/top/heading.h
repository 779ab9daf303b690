#pragma once

#include "cli/top/line.h"
#include "lib/analysis/query/view.h"

namespace gpuprof::top {

// The target, the window, the GPUs, the first finding and what was lost.
Lines heading_of(const analysis::View& view);

}  // namespace gpuprof::top
