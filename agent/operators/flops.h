#pragma once

#include <string_view>

#include "agent/operators/inputs.h"

namespace gpuprof::agent::operators {

struct Flops {
  std::uint64_t count = 0;
  bool is_on_gpu = false;
};

// Two for each multiply-add of a matrix product, a convolution or an attention.
// None for other operators, and for tensors without data.
Flops flops_of(std::string_view name, const Inputs& inputs);

}  // namespace gpuprof::agent::operators
