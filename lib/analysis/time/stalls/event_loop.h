// Callbacks that keep an event loop, of asyncio or uvloop, from its other work.
#pragma once

#include <vector>

#include "lib/analysis/evidence/blame.h"
#include "lib/analysis/findings/finding.h"

namespace gpuprof::analysis {

// Empty for a thread that runs no event loop.
std::vector<Finding> event_loop_stalls(const Evidence& evidence,
                                       std::uint32_t thread);

}  // namespace gpuprof::analysis
