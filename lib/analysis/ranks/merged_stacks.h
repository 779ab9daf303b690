// Equal stacks of many threads, and the ranks on which a thread differs.
#pragma once

#include "lib/analysis/ranks/ranks.h"

namespace gpuprof::analysis {

// Threads that have the same stack, the same state and the same variables.
struct StackGroup {
  StackId stack;
  const State* state;
  std::vector<const Thread*> threads;
  const profile::Locals* locals = nullptr;  // Unless they were not read.
};

// By each thread's most frequent sample, in the order of their first threads.
std::vector<StackGroup> merge_equal_stacks(const View& view);

// Those of the threads' processes, in order and each once.
std::vector<int> ranks_of(const View& view,
                          std::span<const Thread* const> threads);

// "worker_#" for "worker_12": the threads of a pool have one name.
std::string pool_name(const Thread& thread);

// Threads that most ranks have in the same frames, and a few ranks do not.
struct OddThread {
  std::string name;
  std::vector<int> ranks = {};
  const Frame* frame = nullptr;  // The outermost that differs.
  bool is_in_frame = false;      // Otherwise only the others are.
};

// Leaves out the threads that drive the job, whose positions say the same.
std::vector<OddThread> odd_threads(const View& view,
                                   std::span<const StackGroup> groups,
                                   const Job& job);

}  // namespace gpuprof::analysis
