// Threads that nothing can ever wake. docs/hangs.md gives the rules.
#pragma once

#include <set>
#include <vector>

#include "lib/analysis/evidence/blame.h"
#include "lib/analysis/findings/finding.h"

namespace gpuprof::analysis {

struct Deadlocks {
  std::vector<Finding> findings;
  // The processes that stand still for them: their own, and their ancestors.
  std::set<const Process*> hung;
};

// The findings are of the processes that the view selects.
Deadlocks find_deadlocks(const Evidence& evidence);

}  // namespace gpuprof::analysis
