#pragma once

#include "lib/analysis/query/view.h"
#include "lib/report/output.h"

namespace gpuprof::report {

// The findings, and then where the time goes. Unless it is verbose, it fits a
// screen whatever the size of the job.
void print_summary(const analysis::View& view, bool verbose, Output& output);

}  // namespace gpuprof::report
