// Where torch.compile's time went.
#pragma once

#include "lib/analysis/evidence/blame.h"

namespace gpuprof::analysis {

struct CompileTime {
  struct Site {
    Nanos time = 0;
    // At least: one may have fallen between two samples.
    std::uint64_t graphs = 0;
  };

  std::size_t process = 0;
  Nanos total = 0;
  CompilePhaseTimes phases = {};
  std::map<const Frame*, Site> sites = {};  // By the line that set it off.
};

// For each process in view that compiled.
std::vector<CompileTime> compile_time(const Evidence& evidence);

}  // namespace gpuprof::analysis
