// What operators were called with, and how fast they computed.
#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "lib/analysis/query/view.h"

namespace gpuprof::analysis {

// The calls of one operator, with the operators within it. All is measured.
struct OperatorCalls {
  std::string_view inputs = {};  // See lib/frameworks/torch/operator_inputs.h.
  std::uint64_t calls = 0;
  std::uint64_t host_ns = 0;
  std::uint64_t gpu_ns = 0;
  std::uint64_t cpu_flops = 0;
  std::uint64_t gpu_flops = 0;

  std::uint64_t flops() const { return cpu_flops + gpu_flops; }
  // Over the time of the device that computed. Empty if that is unknown.
  std::optional<double> flops_per_second() const;
};

struct OperatorShapes {
  OperatorCalls all;
  std::vector<OperatorCalls> by_inputs;  // The longest first.
};

// By name, for the threads in view. Empty for a capture without shapes. It
// refers to the view's profile.
std::map<std::string_view, OperatorShapes> shapes_of(const View& view);

// By the view's stacks: the FLOPs of the GPU for that metric, and those of the
// CPU for wall time. Empty for other metrics.
std::vector<Sample> flop_samples(const View& view);

// Likewise, the measured time of the calls that no other operator made.
std::vector<Sample> operator_time_samples(const View& view);

}  // namespace gpuprof::analysis
