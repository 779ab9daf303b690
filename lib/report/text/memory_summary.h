#pragma once

#include "lib/analysis/query/view.h"
#include "lib/report/output.h"

namespace gpuprof::report {

// A line for each allocator of the processes in view.
void print_pools(const analysis::View& view, bool with_charts, Output& output);

}  // namespace gpuprof::report
