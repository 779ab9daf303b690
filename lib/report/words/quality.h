#pragma once

#include "lib/analysis/query/view.h"

namespace gpuprof::report {

using Figure = std::pair<std::string, std::uint64_t>;

// What was late, lost or inferred, under the keys of `report --json`.
std::vector<Figure> quality_figures(const analysis::View& view);

// What took the native stacks.
std::string_view sampler_name(const profile::Timing& timing);

}  // namespace gpuprof::report
