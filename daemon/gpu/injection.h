#pragma once

#include "daemon/sampler/target.h"

namespace gpuprof::gpu {

// Loads the agent into the target if it is not there, and starts its thread.
// Throws Error, and leaves the target as it was, if that cannot be done.
void inject(sampler::Target& target, os::ThreadStopper& stopper,
            const sampler::SymbolizerSettings& symbolizer);

}  // namespace gpuprof::gpu
