// The phases of a plain loop that no function of a framework marks.
#pragma once

#include "lib/profile/profile.h"

namespace gpuprof::profile {

// Sets the phase of the user's frames that evaluate or that save a checkpoint.
// A name only suggests that, be it a function's or that of the data which a
// loop goes through. The stacks must agree: nothing trains beneath the frame,
// and the model runs beneath an evaluation.
void find_user_phases(Profile& profile);

}  // namespace gpuprof::profile
