#pragma once

#include "lib/analysis/query/view.h"
#include "lib/report/output.h"

namespace gpuprof::report {

// A line for each allocator of the processes in view.
void print_pools(const analysis::View& view, bool with_charts, Output& output);

// The parts of the model that hold most of the pool in view.
void print_owning_modules(const analysis::View& view, std::size_t count,
                          Output& output);

}  // namespace gpuprof::report
