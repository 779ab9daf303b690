#pragma once

#include <optional>
#include <string>

#include "lib/analysis/query/view.h"

namespace gpuprof::report {

// A shell command that runs the job again under Nsight Compute, for the kernel
// in view that took the longest. Empty without a kernel or a whole command.
std::optional<std::string> ncu_command(const analysis::View& view);

}  // namespace gpuprof::report
