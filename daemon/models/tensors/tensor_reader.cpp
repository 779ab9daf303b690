#include "daemon/models/tensors/tensor_reader.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <string_view>

#include "lib/base/text.h"
#include "lib/frameworks/names.h"
#include "lib/frameworks/torch/training_state.h"
#include "lib/os/loaded_elf.h"

namespace gpuprof::models {
namespace {

using cpython::kWord;
using frameworks::TensorDevice;
namespace storage_fields = frameworks::storage_fields;

constexpr std::size_t kMaxKnownTypes = 4096;
constexpr std::uint64_t kMaxStorageBytes = std::uint64_t{1} << 42;
// A tensor's pointers all lie before its sizes, within so many words.
constexpr Address kPointerWords = 9;
// Older releases mark in the lowest bit that the tensor owns the object.
constexpr Address kWithoutTag = ~Address{1};

// In both, the low half of the first word after the virtual table.
bool is_referenced(const std::byte* tensor_or_storage) {
  return load<std::uint32_t>(tensor_or_storage, kWord) != 0;
}

}  // namespace

std::optional<TensorBuild> find_tensor_build(const os::Process& process,
                                             os::Memory& memory) {
  using frameworks::TensorLayout;
  const std::vector<os::Mapping> mappings = process.mappings();
  for (const os::Mapping& mapping : mappings) {
    if (!base_name(mapping.path).starts_with(frameworks::kC10Library) ||
        !os::is_loaded_object(mapping, mappings)) {
      continue;
    }
    const auto elf = os::LoadedElf::read(memory, mapping.start);
    const auto tensor =
        elf ? elf->find_export(frameworks::kUndefinedTensor) : std::nullopt;
    std::array<std::byte, TensorLayout::kBytesToSearch> bytes{};
    if (!tensor || !memory.read(*tensor, bytes)) continue;
    if (const auto layout = TensorLayout::find(bytes)) {
      return TensorBuild{*layout, *tensor};
    }
  }
  return std::nullopt;
}

// In the Itanium C++ ABI, the word before a virtual table points to the
// std::type_info, whose second word points to the mangled name.
TensorReader::Type TensorReader::type_of_table(Address virtual_table) {
  if (types_.size() == kMaxKnownTypes) types_.clear();
  const auto [known, is_new] = types_.try_emplace(virtual_table, Type::kOther);
  if (!is_new) return known->second;
  std::array<char, 96> text{};
  memory_.read_some(
      memory_.pointer(memory_.pointer(virtual_table - kWord) + kWord),
      bytes_of(text));
  const std::string_view name(text.data(), ::strnlen(text.data(), text.size()));
  return known->second =
             name.ends_with(frameworks::kUndefinedTensorType) ? Type::kNoTensor
             : name.ends_with(frameworks::kTensorType)        ? Type::kTensor
             : name.ends_with(frameworks::kStorageType)       ? Type::kStorage
             : name.ends_with(frameworks::kVersionType)       ? Type::kVersion
                                                              : Type::kOther;
}

bool TensorReader::is_tensor(Address object) {
  constexpr int kMaxBases = 16;
  const cpython::Layout& python = objects_.layout();
  Address type = memory_.pointer(object + python.object_type);
  if (is_tensor_.size() == kMaxKnownTypes) is_tensor_.clear();
  const auto [known, is_new] = is_tensor_.try_emplace(type, false);
  for (int i = 0; is_new && !known->second && type != 0 && i < kMaxBases; ++i) {
    known->second =
        objects_.name_of_type(type).ends_with(frameworks::kTensorBaseClass);
    type = memory_.pointer(type + python.type_base);
  }
  return known->second;
}

// The object and its tensor point to each other, and the tensor's first field
// is its storage.
std::optional<TensorReader::Offsets> TensorReader::find_offsets(
    Address object) {
  const auto header = static_cast<Address>(objects_.layout().object_size);
  // Older releases have a flag before the pointer.
  for (const Address in_object : {header, header + kWord}) {
    const Address tensor = memory_.pointer(object + in_object);
    if (type_at(tensor) != Type::kTensor) continue;
    Offsets found{in_object};
    for (Address at = 2 * kWord; at < kPointerWords * kWord; at += kWord) {
      const Address word = memory_.pointer(tensor + at);
      if ((word & kWithoutTag) == object) found.object_in_tensor = at;
      if (found.fields == 0 && type_at(word) == Type::kStorage) {
        found.fields = at;
      }
    }
    if (found.object_in_tensor == 0 || found.fields == 0) continue;
    // Even so, only a storage's own figures show that its fields are in place.
    if (read(tensor, found)) return found;
  }
  return std::nullopt;
}

std::optional<Tensor> TensorReader::read(Address address,
                                         const Offsets& offsets) {
  std::array<std::byte, 2 * frameworks::TensorLayout::kBytesToSearch> buffer{};
  const std::byte* bytes = buffer.data();
  if (!memory_.read(address, std::span(buffer).first(layout_.size())) ||
      type_of_table(load<Address>(bytes)) != Type::kTensor ||
      !is_referenced(bytes)) {
    return std::nullopt;
  }
  const auto word = [bytes](Address offset) {
    return load<Address>(bytes + offset);
  };
  const frameworks::TensorFields fields = layout_.read(bytes);
  Tensor tensor{.address = address,
                .object = word(offsets.object_in_tensor) & kWithoutTag,
                .fields = fields,
                .autograd = word(offsets.fields + kWord)};
  const Address storage = word(offsets.fields);
  if (storage == 0 || fields.device == TensorDevice::kOther) return tensor;

  if (!memory_.read(storage, std::span(buffer).first(offsets.fields +
                                                     storage_fields::kEnd)) ||
      type_of_table(word(0)) != Type::kStorage || !is_referenced(bytes)) {
    return std::nullopt;
  }
  const Address data = word(offsets.fields + storage_fields::kData);
  const std::uint64_t size = word(offsets.fields + storage_fields::kSize);
  // As that of a wrapper, or one that FSDP has emptied.
  if (data == 0 || size == 0) return tensor;
  const bool on_cpu = fields.device == TensorDevice::kCpu;
  const auto [type, index] = load<std::array<std::int8_t, 2>>(
      bytes + offsets.fields, storage_fields::kDevice);
  if (type != (on_cpu ? 0 : 1) ||
      (!on_cpu && (index != fields.device_index || index < 0)) ||
      size > kMaxStorageBytes || fields.elements < 0 ||
      static_cast<std::uint64_t>(fields.storage_offset) > size) {
    return std::nullopt;
  }
  tensor.storage = {data, size, on_cpu ? kCpu : std::int32_t{index}};
  return tensor;
}

std::optional<Tensor> TensorReader::at(Address tensor) {
  return offsets_ ? read(tensor, *offsets_) : std::nullopt;
}

std::optional<Tensor> TensorReader::of_object(Address object) {
  if (!is_tensor(object)) return std::nullopt;
  has_met_tensors_ = true;
  if (!offsets_) offsets_ = find_offsets(object);
  if (!offsets_) return std::nullopt;
  const auto tensor = at(memory_.pointer(object + offsets_->tensor_in_object));
  return tensor && tensor->object == object ? tensor : std::nullopt;
}

std::optional<std::vector<std::int64_t>> TensorReader::sizes_of(
    const Tensor& tensor) {
  constexpr std::uint64_t kMaxDimensions = 64;
  const frameworks::TensorFields& fields = tensor.fields;
  if (fields.dimensions > kMaxDimensions) return std::nullopt;
  std::vector<std::int64_t> sizes(fields.dimensions);
  if (sizes.size() <= fields.inline_sizes.size()) {
    std::copy_n(fields.inline_sizes.begin(), sizes.size(), sizes.begin());
  } else if (!memory_.read(fields.outer_sizes(),
                           std::as_writable_bytes(std::span(sizes)))) {
    return std::nullopt;
  }
  if (!fields.has_sizes(sizes)) return std::nullopt;
  return sizes;
}

// It is the fourth field of the tensor, and the first of its own object.
std::optional<std::uint32_t> TensorReader::version_of(const Tensor& tensor) {
  if (!offsets_) return std::nullopt;
  const Address counter =
      memory_.pointer(tensor.address + offsets_->fields + 3 * kWord);
  if (type_at(counter) != Type::kVersion) return std::nullopt;
  return memory_.value<std::uint32_t>(counter + offsets_->fields);
}

// The gradient follows a std::string, whose size depends on the build. Without
// one, it points to a tensor that stands for none.
Address TensorReader::gradient_slot(const Tensor& tensor) {
  constexpr Address kLastPlace = 5 * kWord;
  if (tensor.autograd == 0) return 0;
  for (Address at = kWord; gradient_offset_ == 0 && at <= kLastPlace;
       at += kWord) {
    const Type type = type_at(memory_.pointer(tensor.autograd + at));
    if (type == Type::kTensor || type == Type::kNoTensor) gradient_offset_ = at;
  }
  return gradient_offset_ == 0 ? 0 : tensor.autograd + gradient_offset_;
}

}  // namespace gpuprof::models
