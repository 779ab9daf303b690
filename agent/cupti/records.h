// Lends CUPTI its buffers, and copies their records to the journal. CUPTI calls
// back on a thread of its own, or on the one that flushes.
#pragma once

#include "agent/cupti/abi.h"

namespace gpuprof::agent::cupti {

// `functions` must last for ever.
Result register_buffers(const Functions& functions, std::uint32_t version);

// How many buffers CUPTI has taken since then and not returned.
int buffers_lent();

// Has CUPTI return all of them, and counts what it has dropped. If
// `work_remains`, records without an end are of work that has outlasted the
// window. Buffers that come after this are not read.
void collect_last_buffers(bool work_remains);

void free_spare_buffers();

}  // namespace gpuprof::agent::cupti
