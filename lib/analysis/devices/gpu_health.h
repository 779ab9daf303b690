// What NVML's readings show to be wrong with a GPU.
#pragma once

#include <vector>

#include "lib/analysis/findings/finding.h"
#include "lib/analysis/query/view.h"

namespace gpuprof::analysis {

bool is_throttled(const Gpu& gpu);

// The worst first.
std::vector<Finding> gpu_health_findings(const View& view);

}  // namespace gpuprof::analysis
