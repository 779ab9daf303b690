// PyTorch's CPU allocator and its CUDA caching allocator, hooked where their
// libraries call functions of libc10. PyTorch's own profiling goes on behind
// the hooks, which run under its locks and so never take the GIL.
#pragma once

namespace gpuprof::agent::allocator {

// Hooks whatever has been loaded since the last call. What it cannot hook
// becomes a notice in the journal.
void install_hooks();
void remove_hooks();

// In a forked child.
void abandon_hooks();

// The function of that name in libc10, or null.
void* find_in_c10(const char* name);

}  // namespace gpuprof::agent::allocator
