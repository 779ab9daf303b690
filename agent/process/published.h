#pragma once

#include <atomic>

namespace gpuprof::agent {

// For a hook's reads of what was set before the hook was installed, such as the
// function that it wraps. The job found the hook with a plain load, and a CPU
// with weak ordering may have run later loads ahead of that one. On x86-64 this
// is no instruction.
template <typename T>
const T& published(const T& value) {
  std::atomic_thread_fence(std::memory_order_acquire);
  return value;
}

}  // namespace gpuprof::agent
