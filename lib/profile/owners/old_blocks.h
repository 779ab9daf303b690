#pragma once

#include <vector>

#include "lib/profile/memory.h"

namespace gpuprof::profile {

// Gives blocks from before the window sites of their own. Where the allocator's
// totals are known, their bytes leave the site of unattributed memory.
// Otherwise they are added to the pool's levels. The sites' threads are left as
// the tid 0.
void attribute_old_blocks(const std::vector<OldBlock>& blocks,
                          MemoryPool& pool);

}  // namespace gpuprof::profile
