#include "agent/operators/inputs.h"

#include <charconv>

#include "agent/process/own_memory.h"
#include "lib/frameworks/torch/operator_inputs.h"

namespace gpuprof::agent::operators {
namespace {

constexpr std::size_t kMaxInputs = 32;
constexpr std::size_t kMaxListed = 30;
constexpr std::size_t kMaxDimensions = 64;

// A ListImpl is a vtable, its counts of references, and a std::vector. The
// counts took two words in older releases, and the second is then never large.
std::span<const Value> items_of(const Value& list) {
  const Address* words = pointer_to<Address>(list.payload) + 2;
  if (words[0] != 0 && words[0] < 4096) ++words;
  if (words[0] > words[1] || words[1] > words[2] ||
      (words[1] - words[0]) % sizeof(Value) != 0) {
    return {};
  }
  return {pointer_to<Value>(words[0]), pointer_to<Value>(words[1])};
}

}  // namespace

std::optional<Inputs::Tensor> Inputs::read(const Value& value) const {
  return value.tag == Value::kTensor ? read(tensors_, value.payload)
                                     : std::nullopt;
}

std::optional<Inputs::Tensor> Inputs::read(const Tensors& tensors,
                                           Address tensor) {
  if (tensor == 0) return std::nullopt;
  const std::byte* bytes = pointer_to(tensor);
  if (load<Address>(bytes) != tensors.vtable) return std::nullopt;
  const frameworks::TensorFields fields = tensors.layout.read(bytes);
  if (fields.dimensions > kMaxDimensions) return std::nullopt;
  const std::span sizes(pointer_to<const std::int64_t>(
                            fields.dimensions > fields.inline_sizes.size()
                                ? fields.outer_sizes()
                                : tensor + tensors.layout.inline_sizes()),
                        fields.dimensions);
  if (!fields.has_sizes(sizes)) return std::nullopt;
  return Tensor{sizes, fields.dtype, fields.device};
}

std::optional<Inputs::Tensor> Inputs::tensor(std::size_t index) const {
  return index < values_.size() ? read(values_[index]) : std::nullopt;
}

std::span<const Value> Inputs::integers(std::size_t index) const {
  return index < values_.size() && tensors_.is_int_list(&values_[index])
             ? items_of(values_[index])
             : std::span<const Value>();
}

std::span<const Value> Inputs::flags(std::size_t index) const {
  return index < values_.size() && tensors_.is_bool_list(&values_[index])
             ? items_of(values_[index])
             : std::span<const Value>();
}

std::optional<bool> Inputs::flag(std::size_t index) const {
  if (index >= values_.size()) return std::nullopt;
  return is_true(values_[index]);
}

void Inputs::describe_tensor(const Value& value, std::string& text) const {
  const std::optional<Tensor> tensor = read(value);
  if (!tensor) {
    const bool is_absent =
        value.tag != Value::kTensor || value.payload == tensors_.undefined;
    text += is_absent ? frameworks::kOtherInput : frameworks::kUnknownInput;
    return;
  }
  text += tensor->dtype < frameworks::kDtypes.size()
              ? frameworks::kDtypes[tensor->dtype].name
              : frameworks::kUnknownInput;
  text += '[';
  for (const std::int64_t& size : tensor->sizes) {
    if (&size != tensor->sizes.data()) text += ',';
    std::array<char, 20> digits{};
    text.append(digits.data(),
                std::to_chars(digits.begin(), digits.end(), size).ptr);
  }
  text += ']';
}

void Inputs::describe(std::string& text) const {
  for (const Value& value :
       values_.first(std::min(values_.size(), kMaxInputs))) {
    if (!text.empty()) text += frameworks::kInputSeparator;
    if (value.tag == Value::kTensor || !tensors_.is_tensor_list(&value)) {
      describe_tensor(value, text);
      continue;
    }
    text += '(';
    const std::span<const Value> items = items_of(value);
    for (std::size_t i = 0; i < items.size() && i <= kMaxListed; ++i) {
      if (i > 0) text += frameworks::kListSeparator;
      if (i == kMaxListed) {
        text += frameworks::kUnknownInput;
      } else {
        describe_tensor(items[i], text);
      }
    }
    text += ')';
  }
}

}  // namespace gpuprof::agent::operators
