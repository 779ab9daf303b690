#pragma once

#include "lib/analysis/time/gpu/idle_time.h"
#include "lib/report/output.h"

namespace gpuprof::report {

// Each GPU of the ranks in view, with why it was idle.
void print_gpus(const analysis::View& view,
                std::span<const analysis::IdleTime> idle, std::size_t most,
                Output& output);

}  // namespace gpuprof::report
