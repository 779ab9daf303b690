// Failed allocations, leaks, cycles and peaks. docs/memory.md gives the rules.
#pragma once

#include "lib/analysis/findings/finding.h"
#include "lib/analysis/query/view.h"

namespace gpuprof::analysis {

Detected memory_findings(const View& view);

}  // namespace gpuprof::analysis
