#pragma once

#include "daemon/sampling/target/target.h"

namespace gpuprof::agents {

// Loads the agent into the target if it is not there, and starts its thread.
// Throws Error, and leaves the target as it was, if that cannot be done.
// For the sampling thread.
void inject(sampling::Target& target,
            const symbols::SymbolizerSettings& symbolizer);

}  // namespace gpuprof::agents
