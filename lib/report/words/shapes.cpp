#include "lib/report/words/shapes.h"

#include <fmt/core.h>

#include "lib/base/text.h"
#include "lib/frameworks/torch/operator_inputs.h"

namespace gpuprof::report {

std::string inputs_text(std::string_view inputs) {
  const std::string ending =
      fmt::format("{}{}", frameworks::kInputSeparator, frameworks::kOtherInput);
  while (inputs.ends_with(ending)) inputs.remove_suffix(ending.size());
  return inputs.empty() || inputs == frameworks::kOtherInput
             ? "no tensors"
             : printable(inputs);
}

std::string flop_rate_text(double flops_per_second) {
  return flops_per_second >= 999.5e9
             ? fmt::format("{:.4g} TFLOP/s", flops_per_second / 1e12)
             : fmt::format("{:.3g} GFLOP/s", flops_per_second / 1e9);
}

}  // namespace gpuprof::report
