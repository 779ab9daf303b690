#pragma once

#include <string>
#include <string_view>

namespace gpuprof::report {

// Without the inputs at its end that are no tensors.
std::string inputs_text(std::string_view inputs);

// Such as "1.25 TFLOP/s".
std::string flop_rate_text(double flops_per_second);

}  // namespace gpuprof::report
