// What a process's DataLoader workers did.
#pragma once

#include "lib/analysis/evidence/blame.h"

namespace gpuprof::analysis {

struct LoaderWorkers {
  std::size_t count = 0;
  Nanos starting = 0;  // Before their loops, as in importing PyTorch again.
  std::map<const Frame*, Nanos> fetching = {};  // By line.
  Nanos fetching_total = 0;
};

LoaderWorkers loader_workers(const Evidence& evidence, std::size_t process);

}  // namespace gpuprof::analysis
