#pragma once

#include "lib/analysis/query/view.h"

namespace gpuprof::report {

using Figure = std::pair<std::string, std::uint64_t>;

// What was late, lost or inferred, under the keys of `report --json`.
std::vector<Figure> quality_figures(const analysis::View& view);

}  // namespace gpuprof::report
