// What stands above and below a summary or a table.
#pragma once

#include "lib/analysis/query/view.h"
#include "lib/report/output.h"

namespace gpuprof::report {

// Then there are no samples, and no times.
bool is_only_snapshots(const analysis::View& view);

void print_heading(const analysis::View& view, Output& output);

// What was lost or is uncertain. If verbose, also of the native stacks.
void print_quality(const analysis::View& view, bool verbose, Output& output);

}  // namespace gpuprof::report
