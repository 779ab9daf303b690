// Which phase of a training loop a stack is in.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "lib/analysis/query/model.h"
#include "lib/profile/stack_fold.h"

namespace gpuprof::analysis {

using frameworks::Phase;

// The phase beneath `frame`, if its caller is in `outer`.
inline Phase phase_beneath(const Frame& frame, Phase outer) {
  using frameworks::Landmark;
  // Lightning runs the whole of a step within the optimizer's call.
  if (frame.traits.begins_child() ||
      frame.traits.landmark == Landmark::kClosure) {
    return Phase::kOther;
  }
  // A dataset may well save what it has made.
  return outer == Phase::kData ? outer
                               : std::max(outer, frame.traits.starts.phase);
}

inline StackFold<Phase> phases_of(const StackTree& stacks) {
  return {stacks, [](const StackTree& tree, StackId stack, Phase& phase) {
            phase = phase_beneath(tree.top(stack), phase);
          }};
}

// The weights change in these, so they show that a thread trains.
inline bool is_training(Phase phase) {
  return phase == Phase::kBackward || phase == Phase::kOptimizer;
}

// In every output, and so a contract.
constexpr std::string_view name_of(Phase phase) {
  constexpr std::array<std::string_view, frameworks::kPhases> kNames = {
      "other",   "optimizer", "forward",    "backward",
      "logging", "data",      "evaluation", "checkpoint"};
  return kNames[static_cast<std::size_t>(phase)];
}

}  // namespace gpuprof::analysis
