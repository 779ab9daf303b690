#include "lib/cpython/variables/value_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>
#include <string_view>
#include <utility>

namespace gpuprof::cpython {
namespace {

std::string float_literal(double number) {
  const std::string text = fmt::format("{}", number);
  if (text == "-nan") return "nan";
  return text.find_first_not_of("-0123456789") == text.npos ? text + ".0"
                                                            : text;
}

}  // namespace

// A class may have any name, so only types that are built in count.
ValueReader::Kind ValueReader::kind_of(Address type) const {
  constexpr std::uint64_t kHeapType = 1U << 9;
  constexpr auto kKinds = std::to_array<std::pair<std::string_view, Kind>>({
      {"NoneType", Kind::kNone},
      {"bool", Kind::kBool},
      {"int", Kind::kInt},
      {"float", Kind::kFloat},
      {"str", Kind::kString},
      {"list", Kind::kSized},
      {"tuple", Kind::kSized},
      {"dict", Kind::kSized},
      {"bytes", Kind::kSized},
      {"bytearray", Kind::kSized},
      {"collections.deque", Kind::kSized},
      {"set", Kind::kSet},
      {"frozenset", Kind::kSet},
  });
  constexpr int kMaxBases = 32;
  os::Memory& memory = objects_.memory();
  const Layout& layout = objects_.layout();
  for (int i = 0; type != 0 && i < kMaxBases;
       ++i, type = memory.pointer(type + layout.type_base)) {
    const std::string name = objects_.name_of_type(type);
    const auto* found = std::ranges::find_if(
        kKinds, [&](const auto& entry) { return entry.first == name; });
    // From 3.12 a deque's type is on the heap, but no class statement can give
    // a name with a dot.
    if (found != kKinds.end() &&
        (name.find('.') != name.npos ||
         (memory.pointer(type + layout.type_flags) & kHeapType) == 0)) {
      return found->second;
    }
  }
  return Kind::kOther;
}

const ValueReader::Type& ValueReader::type_of(Address object) {
  const Address type =
      objects_.memory().pointer(object + objects_.layout().object_type);
  const auto [known, is_new] = types_.try_emplace(type);
  if (is_new && objects_.is_instance(type, "type")) {
    known->second = {objects_.name_of_type(type), kind_of(type)};
  }
  return known->second;
}

// 3.11 frees the variables of a frame that is still the current one, and leaves
// the pointers. An allocator then has zero or a link in place of the count.
bool ValueReader::is_freed(Address object) const {
  if (objects_.layout().frame_is_entry == kAbsent) return false;
  const Address count = objects_.memory().pointer(object);
  return count == 0 || count >> 32 != 0;
}

// Empty for one of more than 120 bits.
std::string ValueReader::integer(Address object) const {
  constexpr int kDigitBits = 30;
  constexpr std::uint64_t kNegativeTag = 2;
  const Layout& layout = objects_.layout();
  const bool has_tag = layout.long_tag != kAbsent;
  const std::uint64_t size = objects_.memory().pointer(
      object + (has_tag ? layout.long_tag : layout.object_length));
  const bool is_negative = has_tag ? (size & 3) == kNegativeTag
                                   : static_cast<std::int64_t>(size) < 0;
  const std::uint64_t count = has_tag ? size >> 3 : is_negative ? -size : size;
  std::array<std::uint32_t, 4> digits{};
  if (count > digits.size() ||
      !objects_.memory().read(
          object + layout.long_digits,
          std::as_writable_bytes(std::span(digits).first(count)))) {
    return {};
  }
  __uint128_t magnitude = 0;
  for (std::size_t i = count; i-- > 0;) {
    magnitude = magnitude << kDigitBits | digits.at(i);
  }
  return fmt::format("{}{}", is_negative ? "-" : "", magnitude);
}

Value ValueReader::read(Address object) {
  if (is_freed(object)) return {};
  const Layout& layout = objects_.layout();
  os::Memory& memory = objects_.memory();
  const Type& type = type_of(object);
  Value value{.type = type.name};
  switch (type.kind) {
    case Kind::kOther:
      break;
    case Kind::kNone:
      value.literal = "None";
      break;
    case Kind::kBool:
      value.literal = integer(object) == "0" ? "False" : "True";
      break;
    case Kind::kInt:
      value.literal = integer(object);
      break;
    case Kind::kFloat:
      if (const auto number =
              memory.value<double>(object + layout.float_value)) {
        value.literal = float_literal(*number);
      }
      break;
    case Kind::kString:
      if (auto text = objects_.string(object, kMaxTextLength)) {
        value.text = std::move(text->utf8);
        value.length = memory.pointer(object + layout.string_length);
      }
      break;
    case Kind::kSized:
      value.length = objects_.length(object);
      break;
    case Kind::kSet:
      value.length = memory.pointer(object + layout.set_used);
      break;
  }
  return value;
}

}  // namespace gpuprof::cpython
