#pragma once

#include "lib/analysis/time/idle_time.h"
#include "lib/report/output.h"

namespace gpuprof::report {

// Each GPU of the ranks in view, with why it was idle.
void print_gpus(const analysis::View& view,
                std::span<const analysis::IdleTime> idle, Output& output);

}  // namespace gpuprof::report
