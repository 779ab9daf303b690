#pragma once

#include <string>

#include "agent/operators/libtorch.h"

namespace gpuprof::agent::operators {

// A view of an operator's inputs, within its start callback. It only reads:
// PyTorch's own accessors may throw, or call into Python.
class Inputs {
 public:
  struct Tensor {
    std::span<const std::int64_t> sizes;
    std::uint16_t dtype = 0;
    frameworks::TensorDevice device = {};
  };

  Inputs(const Tensors& tensors, std::span<const Value> values)
      : tensors_(tensors), values_(values) {}

  // From the address of a TensorImpl.
  static std::optional<Tensor> read(const Tensors& tensors, Address tensor);

  // Each is empty if that input is missing or of another type.
  std::optional<Tensor> tensor(std::size_t index) const;
  std::span<const Value> integers(std::size_t index) const;
  std::span<const Value> flags(std::size_t index) const;
  std::optional<bool> flag(std::size_t index) const;

  // As lib/frameworks/torch/operator_inputs.h has it.
  void describe(std::string& text) const;

 private:
  std::optional<Tensor> read(const Value& value) const;
  void describe_tensor(const Value& value, std::string& text) const;

  const Tensors& tensors_;
  std::span<const Value> values_;
};

inline bool is_true(const Value& flag) { return (flag.payload & 0xFF) != 0; }

}  // namespace gpuprof::agent::operators
