#pragma once

#include "lib/analysis/query/rows.h"
#include "lib/report/output.h"

namespace gpuprof::report {

// For each thread that matters: what it did, and at which of the user's lines.
void print_summary(const analysis::View& view, Output& output);

// At most `limit` rows, or all if that is zero.
void print_table(const analysis::View& view, analysis::Grouping grouping,
                 std::size_t limit, Output& output);

}  // namespace gpuprof::report
