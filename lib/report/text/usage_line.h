#pragma once

#include <string>

#include "lib/analysis/query/view.h"

namespace gpuprof::report {

// One line, without its end, on the CPUs and the memory that the processes in
// view have used. Empty for a capture without such readings.
std::string usage_line(const analysis::View& view);

}  // namespace gpuprof::report
