// Which of the threads that are stuck hold up the rest, and why.
#pragma once

#include <vector>

#include "lib/analysis/deadlocks/wait_graph.h"
#include "lib/analysis/findings/deadlock_details.h"

namespace gpuprof::analysis {

struct DeadlockCause {
  Deadlock deadlock;
  const Waiter* blamed = nullptr;  // Its line is the finding's. It is sampled.
  const Frame* place = nullptr;
};

// The most certain first. Leaves the graph explained by them. Threads that only
// wait for work are stuck too where nothing can bring any, but are no cause.
std::vector<DeadlockCause> deadlock_causes(const Evidence& evidence,
                                           WaitGraph& graph);

}  // namespace gpuprof::analysis
