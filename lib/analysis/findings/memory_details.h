// The evidence behind findings about memory.
#pragma once

#include <optional>
#include <vector>

#include "lib/analysis/query/model.h"

namespace gpuprof::analysis {

struct Leak {
  enum class Form : std::uint8_t {
    kBlocks,        // More and more of them.
    kGrowingBlock,  // One, which is replaced by a larger again and again.
    kGraph,         // Of autograd. Its place is the last line that extends it.
  };

  const MemoryPool* pool = nullptr;
  const Frame* caller = nullptr;  // If one line of the user's called the place.
  std::size_t blocks = 0;
  Nanos duration = 0;
  Form form = Form::kBlocks;
};

// The last allocation that failed.
struct FailedAllocation {
  struct Holder {
    const Frame* place = nullptr;  // A line, or an owner's marker.
    bool predates_capture = false;
    std::uint64_t bytes = 0;
  };
  // Of the memory that PyTorch had reserved.
  struct Reserve {
    enum class Verdict : std::uint8_t {
      kTooLittleFree,
      kStillGrowing,  // Much was free, but nothing shows that it was enough.
      kFragmented,    // What was free would have lasted.
    };

    std::uint64_t in_use = 0;
    std::uint64_t free = 0;
    Verdict verdict = Verdict::kTooLittleFree;
  };
  // The finding's place is then the leak's.
  struct ByLeak {
    Leak leak;
    std::uint64_t bytes = 0;
    const Frame* requester = nullptr;
  };

  const MemoryPool* pool = nullptr;
  std::vector<Holder> holders = {};
  std::optional<Reserve> reserve = {};
  std::optional<ByLeak> by_leak = {};
};

// Blocks that only the garbage collector frees.
struct ReferenceCycle {
  const MemoryPool* pool = nullptr;
  std::uint64_t blocks = 0;
};

struct MemoryPeak {
  const MemoryPool* pool = nullptr;
  std::optional<std::uint64_t> limit =
      {};  // The device's, if the peak is near.
};

}  // namespace gpuprof::analysis
