#pragma once

#include "cli/analysis/view.h"
#include "cli/export/output.h"

namespace gpuprof::cli {

// A line for each allocator of the processes in view.
void print_pools(const analysis::View& view, Output& output);

}  // namespace gpuprof::cli
