// Equal stacks of many threads, and the ranks on which a thread differs.
#pragma once

#include "cli/analysis/ranks.h"

namespace gpuprof::cli {

// Threads that have the same stack and the same state.
struct StackGroup {
  analysis::StackId stack;
  const analysis::State* state;
  std::vector<const analysis::Thread*> threads;
};

// By each thread's most frequent sample, in the order of their first threads.
std::vector<StackGroup> merge_equal_stacks(const analysis::View& view);

// Those of the threads' processes, in order and each once.
std::vector<int> ranks_of(const analysis::View& view,
                          std::span<const analysis::Thread* const> threads);

// "worker_#" for "worker_12": the threads of a pool have one name.
std::string pool_name(const analysis::Thread& thread);

// Threads that most ranks have in the same frames, and a few ranks do not.
struct OddThread {
  std::string name;
  std::vector<int> ranks = {};
  const analysis::Frame* frame = nullptr;  // The outermost that differs.
  bool is_in_frame = false;                // Otherwise only the others are.
};

// Leaves out the threads that drive the job, whose positions say the same.
std::vector<OddThread> odd_threads(const analysis::View& view,
                                   std::span<const StackGroup> groups,
                                   const analysis::Job& job);

}  // namespace gpuprof::cli
