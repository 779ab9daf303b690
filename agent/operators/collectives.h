// Learns, while a thread is in an operator of torch.distributed, of which group
// that collective is, its number there and its bytes.
#pragma once

#include <string>

#include "agent/operators/libtorch.h"

namespace gpuprof::agent::operators::collectives {

// These two are for the agent's thread. `torch` must last for ever, and `path`
// is that of its library.
void install(const Libtorch& torch, const std::string& path);
void remove();
// In a forked child, or as the process exits: the hooks stay and do nothing.
void abandon();

// As the calling thread leaves a scope that `is_collective`.
void end_call(const Scope& scope);

}  // namespace gpuprof::agent::operators::collectives
