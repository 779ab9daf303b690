// Hooks on PyTorch's calls that begin and end a stream capture, and that
// instantiate and destroy a graph. They stay for good, and no launch or replay
// passes through them.
#pragma once

namespace gpuprof::agent::graph_hooks {

// To be repeated, since PyTorch may be imported later. `at_exit` is as for
// operators::install().
void install(void (*at_exit)()) noexcept;

}  // namespace gpuprof::agent::graph_hooks
