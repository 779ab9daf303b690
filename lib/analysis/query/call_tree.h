#pragma once

#include <span>
#include <vector>

#include "lib/analysis/query/rows.h"

namespace gpuprof::analysis {

// Each row is followed by its callees, the largest total first. The user's code
// has a row for each line, and other code one for each function. Unless the
// view shows all frames, those of libraries that only pass all their time on
// are left out, but for a module's forward() and what the user called.
std::vector<Row> call_tree(const View& view, std::span<const Sample> samples);

// Keeps the `limit` rows with the largest totals, and so their callers.
void prune_call_tree(std::vector<Row>& rows, std::size_t limit);

}  // namespace gpuprof::analysis
