// Processes that live on after their main program has ended in an exception.
#pragma once

#include "lib/analysis/deadlocks/deadlocks.h"

namespace gpuprof::analysis {

// A crash takes the place of its process's deadlocks, which only follow from
// it.
void add_crashes(const Evidence& evidence, Deadlocks& deadlocks);

}  // namespace gpuprof::analysis
