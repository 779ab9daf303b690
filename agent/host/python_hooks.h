// Samples the objects within Python's arenas. The arenas themselves would name
// the wrong line: a new one goes to whichever temporary needs it first.
#pragma once

namespace gpuprof::agent::host {

// For the agent's thread. Returns false if another tool, such as tracemalloc,
// has replaced Python's allocator.
bool install_python_hooks(bool free_is_hooked);

// Under the ForkGuard, or in the child of a fork that had it.
void remove_python_hooks();

}  // namespace gpuprof::agent::host
