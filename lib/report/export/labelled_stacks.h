#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/profile/stack_tree.h"

namespace gpuprof::report {

// Stacks as lists of frame labels, outermost first, with their values.
struct LabelledStacks {
  struct Stack {
    std::vector<std::uint32_t> labels;
    std::uint64_t value;
  };
  std::vector<std::string> labels;
  std::vector<Stack> stacks;
  std::vector<profile::Frame::Kind> kinds = {};  // By label, if known.
};

}  // namespace gpuprof::report
