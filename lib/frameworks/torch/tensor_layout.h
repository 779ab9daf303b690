// Reads a c10::TensorImpl from its bytes. It is all in this header, since the
// agent links little.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "lib/base/bytes.h"

namespace gpuprof::frameworks {

// Exports of libc10. The first shows a build's layout. A tensor with another
// vtable than the second, such as a nested one, keeps its sizes elsewhere.
inline constexpr const char* kUndefinedTensor =
    "_ZN3c1019UndefinedTensorImpl10_singletonE";
inline constexpr const char* kTensorVtable = "_ZTVN3c1010TensorImplE";

struct Dtype {
  std::string_view name;
  std::string_view in_traces;    // As torch.profiler writes it.
  std::string_view scalar_type;  // As it writes that of a collective.
  std::uint8_t bytes;
};

// By c10::ScalarType.
inline constexpr auto kDtypes = std::to_array<Dtype>({
    {"uint8", "unsigned char", "Byte", 1},
    {"int8", "signed char", "Char", 1},
    {"int16", "short int", "Short", 2},
    {"int32", "int", "Int", 4},
    {"int64", "long int", "Long", 8},
    {"float16", "c10::Half", "Half", 2},
    {"float32", "float", "Float", 4},
    {"float64", "double", "Double", 8},
    {"complex32", "c10::complex<c10::Half>", "ComplexHalf", 4},
    {"complex64", "c10::complex<float>", "ComplexFloat", 8},
    {"complex128", "c10::complex<double>", "ComplexDouble", 16},
    {"bool", "bool", "Bool", 1},
    {"qint8", "c10::qint8", "QInt8", 1},
    {"quint8", "c10::quint8", "QUInt8", 1},
    {"qint32", "c10::qint32", "QInt32", 4},
    {"bfloat16", "c10::BFloat16", "BFloat16", 2},
    {"quint4x2", "c10::quint4x2", "QUInt4x2", 1},
    {"quint2x4", "c10::quint2x4", "QUInt2x4", 1},
    {"bits1x8", "c10::bits1x8", "Bits1x8", 1},
    {"bits2x4", "c10::bits2x4", "Bits2x4", 1},
    {"bits4x2", "c10::bits4x2", "Bits4x2", 1},
    {"bits8", "c10::bits8", "Bits8", 1},
    {"bits16", "c10::bits16", "Bits16", 2},
    {"float8_e5m2", "c10::Float8_e5m2", "Float8_e5m2", 1},
    {"float8_e4m3fn", "c10::Float8_e4m3fn", "Float8_e4m3fn", 1},
});

enum class TensorDevice : std::uint8_t { kOther, kCpu, kCuda };

struct TensorFields {
  static constexpr std::size_t kInlineDimensions = 5;

  std::uint64_t dimensions = 0;
  std::array<std::int64_t, kInlineDimensions> inline_sizes = {};
  std::int64_t storage_offset = 0;
  std::int64_t elements = 0;
  std::uint16_t dtype = 0;  // An index into kDtypes, or beyond them.
  TensorDevice device = TensorDevice::kOther;
  std::int8_t device_index = -1;

  // With more dimensions than fit inline, this is where the sizes are.
  Address outer_sizes() const { return inline_sizes[0]; }

  // Whether the count of elements agrees with them. It does not for symbolic
  // sizes, or after a torn read.
  bool has_sizes(std::span<const std::int64_t> sizes) const {
    std::uint64_t product = 1;
    for (const std::int64_t size : sizes) product *= size;
    return elements >= 0 && product == static_cast<std::uint64_t>(elements) &&
           std::ranges::none_of(sizes, [](auto size) { return size < 0; });
  }
};

class TensorLayout {
 public:
  // Every TensorImpl, and so kUndefinedTensor, has at least this many.
  static constexpr std::size_t kBytesToSearch = 176;

  // From the bytes of kUndefinedTensor, which has one dimension of size zero
  // and stride one. Empty if they do not show that in one place.
  static std::optional<TensorLayout> find(
      std::span<const std::byte, kBytesToSearch> undefined) {
    constexpr std::array<std::int64_t, 13> kPattern = {1, 0, 0, 0, 0, 0, 1};
    std::optional<TensorLayout> found;
    for (std::size_t at = 0; at + sizeof kPattern <= undefined.size();
         at += sizeof(Address)) {
      if (load<std::array<std::int64_t, 13>>(&undefined[at]) != kPattern) {
        continue;
      }
      if (found) return std::nullopt;
      found = TensorLayout(static_cast<std::ptrdiff_t>(at));
    }
    return found;
  }

  // How many of a tensor's bytes read() needs.
  std::size_t size() const { return sizes_ + kDevice + 3; }
  std::ptrdiff_t inline_sizes() const { return sizes_ + 8; }

  TensorFields read(const std::byte* tensor) const {
    const std::byte* bytes = tensor + sizes_;
    TensorFields fields{
        .dimensions = load<std::uint64_t>(bytes),
        .inline_sizes = load<decltype(fields.inline_sizes)>(bytes, 8),
        .storage_offset = load<std::int64_t>(bytes, 88),
        .elements = load<std::int64_t>(bytes, 96),
        .dtype = load<std::uint16_t>(bytes, 104)};
    // An optional pair of type and index. Its flag came first until 2.1.
    const auto device = load<std::array<std::int8_t, 3>>(bytes, kDevice);
    const std::size_t type = device[2] == 1 ? 0 : 1;
    if (type == 1 && device[0] != 1) return fields;
    fields.device = device[type] == 0   ? TensorDevice::kCpu
                    : device[type] == 1 ? TensorDevice::kCuda
                                        : TensorDevice::kOther;
    fields.device_index = device[type + 1];
    return fields;
  }

 private:
  static constexpr std::ptrdiff_t kDevice = 106;

  explicit TensorLayout(std::ptrdiff_t sizes) : sizes_(sizes) {}

  std::ptrdiff_t sizes_;  // Where its SizesAndStrides begins.
};

}  // namespace gpuprof::frameworks
