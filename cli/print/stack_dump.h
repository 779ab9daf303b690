#pragma once

#include "cli/analysis/view.h"
#include "cli/export/output.h"

namespace gpuprof::cli {

// Threads that have the same stack and the same state.
struct StackGroup {
  analysis::StackId stack;
  const analysis::State* state;
  std::vector<const analysis::Thread*> threads;
};

// Of a view with one sample a thread, in the order of their first threads.
std::vector<StackGroup> merge_equal_stacks(const analysis::View& view);

void print_dump(const analysis::View& view, Output& output);

}  // namespace gpuprof::cli
