// A view's metric, cut into blocks of time.
#pragma once

#include "lib/analysis/diff/noise.h"
#include "lib/analysis/diff/periods.h"

namespace gpuprof::diff {

// What one thread had of the metric, with one stack, in one block.
struct Amount {
  const profile::Thread* thread = nullptr;
  profile::StackId stack = profile::kEmptyStack;  // As it is shown.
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
