#pragma once

#include "lib/profile/profile.h"

namespace gpuprof::profile {

// Gives each collective of a GPU the time of the kernels that were launched for
// it. A kernel that communicates with no such call, as vLLM's own and those of
// a graph's replay, becomes a collective by itself.
void tie_kernels_to_collectives(Profile& profile);

}  // namespace gpuprof::profile
