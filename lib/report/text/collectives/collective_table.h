#pragma once

#include "lib/analysis/query/table.h"
#include "lib/report/output.h"

namespace gpuprof::report {

// The column titles and the rows. Returns how many rows it left out.
std::size_t print_collective_rows(const analysis::View& view,
                                  const analysis::TableOptions& options,
                                  Output& output);

}  // namespace gpuprof::report
