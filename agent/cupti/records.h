// Lends CUPTI its buffers, and copies their records to the journal.
#pragma once

#include "agent/cupti/abi.h"

namespace gpuprof::agent::cupti {

// `functions` must last for ever.
Result register_buffers(const Functions& functions);

// How many buffers CUPTI has taken since then and not returned.
int buffers_lent();

// Whether any work on a GPU has been reported since then.
bool saw_work();

// Counts what CUPTI has dropped, and frees spare buffers.
void settle_buffers();

}  // namespace gpuprof::agent::cupti
