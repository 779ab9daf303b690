#pragma once

#include "cli/analysis/view.h"
#include "cli/export/output.h"

namespace gpuprof::cli {

// A line for each GPU of the ranks in view.
void print_gpus(const analysis::View& view, Output& output);

}  // namespace gpuprof::cli
