// Why a process waits for its DataLoader.
#pragma once

#include "lib/analysis/time/losses.h"

namespace gpuprof::analysis {

Finding data_loader_wait(const Loss& loss, const Evidence& evidence);

// The line at which one of the process's workers stayed longest between the two
// times, if that was most of the time. Otherwise null.
const Frame* slowest_worker_line(const Evidence& evidence, std::size_t process,
                                 Nanos from, Nanos to);

}  // namespace gpuprof::analysis
