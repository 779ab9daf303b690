#pragma once

#include "lib/profile/profile.h"

namespace gpuprof::profile {

// Gives each sample of a backward pass the forward stack of the node that its
// thread was evaluating, as the agent's events have it. It needs the timeline.
void tie_samples_to_forward(Profile& profile);

}  // namespace gpuprof::profile
