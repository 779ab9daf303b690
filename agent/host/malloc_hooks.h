// What stands in for malloc(), mmap() and their kin during a window. A hook
// stays safe to call for ever, since the job may have copied its address.
#pragma once

#include <span>
#include <string_view>

#include "lib/base/bytes.h"

namespace gpuprof::agent::host {

struct MallocHook {
  enum class Role : std::uint8_t {
    kAllocates,
    kAllocatesAligned,  // posix_memalign(), as PyTorch does for its tensors.
    kFrees,             // Or reallocates.
    kMaps,
  };

  std::string_view name;
  Role role;
  Address real = 0;
  Address ours = 0;
};

// Those whose function this process has. For the agent's thread.
std::span<const MallocHook> malloc_hooks();

}  // namespace gpuprof::agent::host
