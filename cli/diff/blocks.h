// A view's metric, cut into blocks of time.
#pragma once

#include "cli/analysis/view.h"
#include "cli/diff/noise.h"

namespace gpuprof::diff {

// Times are on one clock for all of a profile's captures.
struct Period {
  Nanos start = 0;
  Nanos end = 0;
};

struct Steps {
  std::vector<Period> periods;  // In order, without overlap.
  const analysis::Thread* thread = nullptr;
};

// Each from its start to that of the next.
Steps whole_steps(const analysis::View& view);

// What one thread had of the metric, with one stack, in one block.
struct Amount {
  const analysis::Thread* thread = nullptr;
  analysis::StackId stack = analysis::kEmptyStack;  // As it is shown.
  std::uint32_t block = 0;
  bool is_waiting = false;
  double value = 0;  // Nanoseconds or bytes.
  double events = 0;
};

struct Blocks {
  Series seconds;
  Series steps;
  double tick_ns = 0;  // What a sample stands for. Zero where all is measured.
  std::vector<Amount> amounts;
};

// Whether it is the bytes at one moment, and so has one block and no noise.
inline bool is_level(analysis::Metric metric) {
  return metric == analysis::Metric::kLive || metric == analysis::Metric::kPeak;
}

// Into blocks of whole steps, or without any, into equal parts of the time that
// was sampled.
Blocks cut_into_blocks(const analysis::View& view,
                       const std::vector<Period>& steps);

}  // namespace gpuprof::diff
