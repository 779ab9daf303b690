#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cli/analysis/stack_tree.h"

namespace gpuprof::cli {

// Stacks as lists of frame labels, outermost first, with their values.
struct LabelledStacks {
  struct Stack {
    std::vector<std::uint32_t> labels;
    std::uint64_t value;
  };
  std::vector<std::string> labels;
  std::vector<Stack> stacks;
  std::vector<analysis::Frame::Kind> kinds = {};  // By label, if known.
};

}  // namespace gpuprof::cli
