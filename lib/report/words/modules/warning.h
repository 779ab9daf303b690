#pragma once

#include <optional>

#include "lib/analysis/query/view.h"

namespace gpuprof::report {

// What a table by module of this view lacks, and how to get it.
std::optional<profile::Notice> module_warning(const analysis::View& view);

}  // namespace gpuprof::report
