#pragma once

#include "cli/analysis/idle_time.h"
#include "cli/export/output.h"

namespace gpuprof::cli {

// Each GPU of the ranks in view, with why it was idle.
void print_gpus(const analysis::View& view,
                std::span<const analysis::IdleTime> idle, Output& output);

}  // namespace gpuprof::cli
