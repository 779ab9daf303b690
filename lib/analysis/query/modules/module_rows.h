// The rows of `report --by module`.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/analysis/query/modules/module_tree.h"
#include "lib/analysis/query/rows.h"

namespace gpuprof::analysis {

// Each row is followed by its submodules, the largest total first. The view
// must have modules. FLOPs are of all of the view, whatever `samples` has.
std::vector<Row> module_rows(const View& view, std::span<const Sample> samples,
                             ModuleTreeOptions options = {},
                             bool with_flops = false);

// Those within a module whose name, or the end of it, or whose class matches
// one of the patterns. Throws Error if no module does.
std::vector<Sample> samples_in_modules(const View& view,
                                       std::span<const Sample> samples,
                                       std::span<const std::string> patterns);

// A few modules, none within another, that say where the time goes. Layers that
// take about the same are one row. The largest first.
std::vector<Row> largest_modules(const View& view,
                                 std::span<const Sample> samples);

}  // namespace gpuprof::analysis
