// Which processes can end a wait for a pipe, a child or a shared semaphore.
#pragma once

#include <span>

#include "daemon/sampling/waits/process_waits.h"

namespace gpuprof::sampling {

// `family` is a process, first, and all of its descendants. A pipe whose other
// end one of them holds was made within the family, and so nobody else has it.
// Any other wait stays one that may end.
void resolve_shared_waits(std::span<ProcessWaits* const> family);

}  // namespace gpuprof::sampling
