#include "agent/operators/flops.h"

#include <algorithm>

#include "lib/frameworks/torch/operator_names.h"

namespace gpuprof::agent::operators {
namespace {

using frameworks::FlopRule;
using Sizes = std::span<const std::int64_t>;

// The inputs are not yet checked by PyTorch, so each rule must bear any. Sums
// are unsigned, so that absurd ones only wrap around.
std::uint64_t product(Sizes sizes) {
  std::uint64_t all = 1;
  for (const std::int64_t size : sizes) all *= size;
  return all;
}

Sizes sizes_of(const Inputs& inputs, std::size_t index) {
  const auto tensor = inputs.tensor(index);
  return tensor ? tensor->sizes : Sizes();
}

std::uint64_t of_product(Sizes left, Sizes right) {
  if (left.size() < 2 || left.size() != right.size() ||
      left.back() != right[right.size() - 2]) {
    return 0;
  }
  return 2 * product(left) * right.back();
}

// Each weight is used once for each position of an output, or of an input if
// the convolution is transposed.
std::uint64_t of_positions(Sizes positioned, Sizes weight) {
  if (weight.size() < 3 || positioned.size() != weight.size()) return 0;
  return 2 * product(weight) * positioned[0] * product(positioned.subspan(2));
}

std::uint64_t of_convolution(const Inputs& inputs) {
  const Sizes input = sizes_of(inputs, 0);
  const Sizes weight = sizes_of(inputs, 1);
  std::array<std::int64_t, 5> output{};
  if (inputs.flag(6).value_or(true)) return of_positions(input, weight);
  if (input.size() > output.size() || input.size() != weight.size()) return 0;
  std::ranges::copy(input, output.begin());
  for (std::size_t axis = 2; axis < input.size(); ++axis) {
    // Stride, padding and dilation. One number stands for every axis.
    std::array<std::uint64_t, 3> settings{};
    for (std::size_t i = 0; i < settings.size(); ++i) {
      const std::span<const Value> list = inputs.integers(3 + i);
      if (list.empty()) return 0;
      settings[i] = list[std::min(axis - 2, list.size() - 1)].payload;
    }
    const auto [stride, padding, dilation] = settings;
    const std::uint64_t padded = input[axis] + 2 * padding;
    const std::uint64_t reach = dilation * (weight[axis] - 1) + 1;
    if (stride == 0 || padded < reach) return 0;
    output[axis] = static_cast<std::int64_t>((padded - reach) / stride + 1);
  }
  return of_positions(Sizes(output).first(input.size()), weight);
}

std::uint64_t of_convolution_backward(const Inputs& inputs) {
  const std::span<const Value> wanted = inputs.flags(10);
  if (wanted.size() < 2) return 0;
  const bool is_transposed = inputs.flag(7).value_or(false);
  // The gradients of the input and of the weight each cost a forward pass.
  return of_positions(sizes_of(inputs, is_transposed ? 1 : 0),
                      sizes_of(inputs, 2)) *
         std::ranges::count_if(wanted.first(2), is_true);
}

// Forward has a product as wide as the keys and one as wide as the values.
// Backward repeats the first, and has two more of each.
std::uint64_t of_attention(const Inputs& inputs, std::size_t first,
                           bool is_backward) {
  const Sizes query = sizes_of(inputs, first);
  const Sizes key = sizes_of(inputs, first + 1);
  const Sizes value = sizes_of(inputs, first + 2);
  if (query.size() != 4 || key.size() != 4 || value.size() != 4) return 0;
  const std::uint64_t scores = product(query.first(3)) * key[2];
  const std::uint64_t key_width = key[3];
  const std::uint64_t value_width = value[3];
  return 2 * scores *
         (is_backward ? 3 * key_width + 2 * value_width
                      : key_width + value_width);
}

std::uint64_t count(const frameworks::CountedOperator& known,
                    const Inputs& inputs) {
  switch (known.rule) {
    case FlopRule::kProduct:
      return of_product(sizes_of(inputs, known.first),
                        sizes_of(inputs, known.first + 1));
    case FlopRule::kConvolution:
      return of_convolution(inputs);
    case FlopRule::kConvolutionBackward:
      return of_convolution_backward(inputs);
    case FlopRule::kAttention:
    case FlopRule::kAttentionBackward:
      return of_attention(inputs, known.first,
                          known.rule == FlopRule::kAttentionBackward);
  }
  return 0;
}

}  // namespace

Flops flops_of(std::string_view name, const Inputs& inputs) {
  const auto* known = std::ranges::find(frameworks::kCountedOperators, name,
                                        &frameworks::CountedOperator::name);
  if (known == frameworks::kCountedOperators.end()) return {};
  const auto tensor = inputs.tensor(known->first);
  if (!tensor || tensor->device == frameworks::TensorDevice::kOther) return {};
  return {count(*known, inputs),
          tensor->device == frameworks::TensorDevice::kCuda};
}

}  // namespace gpuprof::agent::operators
