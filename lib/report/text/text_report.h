#pragma once

#include "lib/analysis/query/table.h"
#include "lib/report/output.h"

namespace gpuprof::report {

void print_table(const analysis::View& view,
                 const analysis::TableOptions& options, Output& output);

}  // namespace gpuprof::report
