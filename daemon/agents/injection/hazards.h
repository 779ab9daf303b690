// What an agent would do to a particular job, as far as that can be foreseen
// from outside. Each gives a cause and a fix, or nothing if there is no danger.
// For the sampling thread.
#pragma once

#include "daemon/sampling/target/target.h"

namespace gpuprof::agents {

// The danger in any use of an agent.
std::optional<Error> descriptor_hazard(const sampling::Target& target);

// The danger in starting its thread.
std::optional<Error> fork_hazard(const sampling::Target& target);

// The danger in a window, with the release of the agent that is loaded.
std::optional<Error> deadlock_hazard(const sampling::Target& target);

}  // namespace gpuprof::agents
