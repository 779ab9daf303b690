// The evidence behind findings about memory.
#pragma once

#include <optional>
#include <vector>

#include "lib/analysis/query/model.h"

namespace gpuprof::analysis {

// The last allocation that failed.
struct FailedAllocation {
  struct Holder {
    const Frame* place = nullptr;
    bool predates_capture = false;
    std::uint64_t bytes = 0;
  };
  // Of the memory that PyTorch had reserved.
  struct Reserve {
    std::uint64_t in_use = 0;
    std::uint64_t free = 0;
    bool is_fragmented = false;  // What was free would have been enough.
  };

  const MemoryPool* pool = nullptr;
  std::vector<Holder> holders = {};
  std::optional<Reserve> reserve = {};
};

struct Leak {
  const MemoryPool* pool = nullptr;
  const Frame* caller = nullptr;  // If one line of the user's called the place.
  std::size_t blocks = 0;
  Nanos duration = 0;
};

// Blocks that only the garbage collector frees.
struct ReferenceCycle {
  const MemoryPool* pool = nullptr;
  std::uint64_t blocks = 0;
};

struct MemoryPeak {
  const MemoryPool* pool = nullptr;
};

}  // namespace gpuprof::analysis
