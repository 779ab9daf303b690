// The evidence that a GPU is not well.
#pragma once

#include "lib/analysis/query/model.h"

namespace gpuprof::analysis {

struct GpuHealth {
  // The worst first.
  enum class Problem : std::uint8_t {
    kLost,
    kXid,
    kThrottled,
    kNarrowLink,
    kEcc
  };

  Problem problem = Problem::kThrottled;
  const Gpu* gpu = nullptr;
  bool is_alone = false;  // Of several ranks, not all have it.
};

}  // namespace gpuprof::analysis
