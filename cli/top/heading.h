#pragma once

#include "cli/analysis/view.h"
#include "cli/top/line.h"

namespace gpuprof::top {

// The target, the window, the GPUs, the first finding and what was lost.
Lines heading_of(const analysis::View& view);

}  // namespace gpuprof::top
