#pragma once

#include <cstdint>

#include "lib/profile/stack_tree.h"

namespace gpuprof::profile {

// All the calls of an operator or a range that one thread made from one stack.
// They are measured, by the agent.
struct OperatorCell {
  std::uint32_t thread = 0;
  StackId stack = kEmptyStack;  // With the operator on top.
  std::uint64_t calls = 0;
  std::uint64_t time_ns = 0;  // On the host, with the operators within it.
  // Of the innermost operator that has any, so they can be added up.
  std::uint64_t flops = 0;
  bool is_on_gpu = false;  // Those FLOPs.
};

}  // namespace gpuprof::profile
