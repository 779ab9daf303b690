// The evidence that torch.compile's own records give.
#pragma once

#include <cstdint>
#include <string_view>

#include "lib/analysis/query/model.h"

namespace gpuprof::analysis {

// A function that was compiled more than once, and why.
struct Recompiles {
  const Frame* function = nullptr;
  std::uint32_t compiles = 0;  // Since the job began. Zero if unknown.
  GuardKind guard_kind = GuardKind::kOther;
  std::string_view guard = {};
  const Frame* guard_line = nullptr;  // Null if unknown.
};

// A function has hit the recompile limit. The finding's time is all that it
// takes without its graphs, and not what they would save.
struct EagerFallback {
  Recompiles recompiles;
  const Thread* thread = nullptr;  // Null if the time is that of GPUs.
};

}  // namespace gpuprof::analysis
