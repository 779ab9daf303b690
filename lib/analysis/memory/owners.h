// Which modules hold a pool's parameters, gradients and optimizer state.
#pragma once

#include <cstddef>
#include <vector>

#include "lib/profile/memory.h"

namespace gpuprof::analysis {

struct OwningModule {
  profile::StackId stack = profile::kEmptyStack;  // Its frame is on top.
  profile::OwnedBytes bytes = {};                 // With its submodules'.
};

// All that hold something. A parent comes before its children.
std::vector<OwningModule> owning_modules(const profile::StackTree& stacks,
                                         const profile::MemoryPool& pool);

// The largest first, and none within another. A module that holds most of the
// whole gives way to its children.
std::vector<OwningModule> largest_parts(const profile::StackTree& stacks,
                                        const profile::MemoryPool& pool,
                                        std::size_t count);

}  // namespace gpuprof::analysis
