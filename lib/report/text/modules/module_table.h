#pragma once

#include "lib/analysis/query/table.h"
#include "lib/report/output.h"

namespace gpuprof::report {

// The column titles and the rows of a table by module.
void print_module_rows(const analysis::View& view,
                       const analysis::RowTable& table, Output& output);

}  // namespace gpuprof::report
