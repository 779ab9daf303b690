// What an agent would do to a particular job, as far as that can be foreseen
// from outside. Each gives a cause and a fix, or nothing if there is no danger.
#pragma once

#include "daemon/sampler/target.h"

namespace gpuprof::gpu {

// From any use of an agent.
std::optional<Error> descriptor_hazard(const sampler::Target& target);

// From starting its thread.
std::optional<Error> fork_hazard(const sampler::Target& target);

// From a window of the agent that is loaded.
std::optional<Error> deadlock_hazard(const sampler::Target& target);

}  // namespace gpuprof::gpu
