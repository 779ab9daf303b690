#include "lib/cpython/objects.h"

#include <algorithm>
#include <array>

#include "lib/base/text.h"

namespace gpuprof::cpython {
namespace {

constexpr std::size_t kMaxItems = 1 << 20;

bool has_bit(std::uint64_t flags, Offset mask) {
  return mask != kAbsent && (flags & static_cast<std::uint64_t>(mask)) != 0;
}

}  // namespace

std::optional<CopiedBytes> Objects::copy(Address address,
                                         std::size_t size) const {
  CopiedBytes copy{address, std::string(size, '\0')};
  if (!memory_.read(address, std::as_writable_bytes(std::span(copy.bytes)))) {
    return std::nullopt;
  }
  return copy;
}

std::vector<Address> Objects::words(Address address, std::size_t count) const {
  if (count > 3 * kMaxItems) return {};
  std::vector<Address> words(count);
  if (!memory_.read(address, std::as_writable_bytes(std::span(words)))) {
    return {};
  }
  return words;
}

std::string Objects::name_of_type(Address type) const {
  std::array<char, kMaxTypeNameLength + 1> name{};
  memory_.read_some(memory_.pointer(type + layout_.type_name),
                    bytes_of(name).first(name.size() - 1));
  return name.data();
}

std::string Objects::type_name(Address object) const {
  return name_of_type(memory_.pointer(object + layout_.object_type));
}

bool Objects::is_instance(Address object, std::string_view type) const {
  return is_subtype(memory_.pointer(object + layout_.object_type), type);
}

bool Objects::is_subtype(Address type, std::string_view base_name) const {
  constexpr int kMaxBases = 32;
  Address base = type;
  for (int i = 0; base != 0 && i < kMaxBases; ++i) {
    if (name_of_type(base) == base_name) return true;
    base = memory_.pointer(base + layout_.type_base);
  }
  return false;
}

Shape Objects::shape_of(Address object) const {
  return shape_of_instances(memory_.pointer(object + layout_.object_type));
}

Shape Objects::shape_of_instances(Address type) const {
  // Py_TPFLAGS_*, which are part of the stable ABI.
  constexpr std::uint64_t kHeapType = 1U << 9;
  constexpr std::uint64_t kListSubclass = 1U << 25;
  constexpr std::uint64_t kTupleSubclass = 1U << 26;
  constexpr std::uint64_t kStringSubclass = 1U << 28;
  constexpr std::uint64_t kDictSubclass = 1U << 29;
  constexpr std::uint64_t kTypeSubclass = 1U << 31;

  const Address metatype = memory_.pointer(type + layout_.object_type);
  const std::uint64_t flags = memory_.pointer(type + layout_.type_flags);
  if ((memory_.pointer(metatype + layout_.type_flags) & kTypeSubclass) == 0 ||
      (flags & kTypeSubclass) != 0) {
    return Shape::kOther;
  }
  if ((flags & kListSubclass) != 0) return Shape::kList;
  if ((flags & kTupleSubclass) != 0) return Shape::kTuple;
  if ((flags & kStringSubclass) != 0) return Shape::kString;
  if ((flags & kDictSubclass) != 0) return Shape::kDict;
  if ((flags & kHeapType) != 0) return Shape::kInstance;
  const std::string name = name_of_type(type);
  if (name == "cell") return Shape::kCell;
  return name == "types.SimpleNamespace" ? Shape::kInstance : Shape::kOther;
}

// A dict keeps its length at the same offset as a list.
std::uint64_t Objects::length(Address object) const {
  return memory_.pointer(object + layout_.object_length);
}

std::optional<String> Objects::string(Address object, std::size_t limit) const {
  const auto header = copy(object, layout_.string_ascii_data);
  if (!header) return std::nullopt;
  const std::byte* fields = std::as_bytes(std::span(header->bytes)).data();
  const auto length = load<std::uint64_t>(fields, layout_.string_length);
  const auto state = load<std::uint32_t>(fields, layout_.string_state);
  const std::size_t width = state >> layout_.string_kind_bit & 7;
  if (width != 1 && width != 2 && width != 4) return std::nullopt;

  Address data = object + layout_.string_compact_data;
  if ((state >> layout_.string_compact_bit & 1) == 0) {
    data = memory_.pointer(data);
  } else if ((state >> layout_.string_ascii_bit & 1) != 0) {
    data = object + layout_.string_ascii_data;
  }
  // Copy the terminator too, so that comparing the copy later tells this string
  // from a longer one with the same start.
  const std::size_t kept = std::min(length, limit);
  auto source = copy(data, (kept + 1) * width);
  if (!source) return std::nullopt;

  String result{
      .utf8 = {}, .truncated = kept < length, .source = std::move(*source)};
  for (std::size_t i = 0; i <= kept; ++i) {
    char32_t code_point = 0;
    std::memcpy(&code_point, result.source.bytes.data() + i * width, width);
    if (i < kept) {
      append_utf8(result.utf8, code_point);
    } else if (code_point != 0 && !result.truncated) {
      return std::nullopt;
    }
  }
  return result;
}

std::optional<CopiedBytes> Objects::bytes(Address object,
                                          std::size_t limit) const {
  const auto length =
      memory_.value<std::uint64_t>(object + layout_.object_length);
  if (!length) return std::nullopt;
  return copy(object + layout_.bytes_data, std::min(*length, limit));
}

std::optional<std::uint64_t> Objects::natural_number(Address object) const {
  constexpr int kDigitBits = 30;
  const std::uint64_t count =
      layout_.long_tag == kAbsent
          ? memory_.pointer(object + layout_.object_length)
          : memory_.pointer(object + layout_.long_tag) >> 3;
  std::array<std::uint32_t, 3> digits{};
  if (count > digits.size() ||
      !memory_.read(object + layout_.long_digits,
                    bytes_of(digits).first(count * sizeof digits[0]))) {
    return std::nullopt;
  }
  return digits[0] | std::uint64_t{digits[1]} << kDigitBits |
         std::uint64_t{digits[2]} << 2 * kDigitBits;
}

Address Objects::frame_in(Address frame_object) const {
  return layout_.frame_object_frame == kAbsent
             ? frame_object
             : memory_.pointer(frame_object + layout_.frame_object_frame);
}

std::vector<Address> Objects::list_items(Address list) const {
  return words(memory_.pointer(list + layout_.list_items),
               memory_.pointer(list + layout_.object_length));
}

std::vector<Address> Objects::tuple_items(Address tuple) const {
  if (!is_instance(tuple, "tuple")) return {};
  return words(tuple + layout_.tuple_items,
               memory_.pointer(tuple + layout_.object_length));
}

std::vector<Address> Objects::closure_values(Address function) const {
  constexpr std::size_t kMaxCells = 64;
  if (type_name(function) != "function") return {};
  std::vector<Address> values =
      tuple_items(memory_.pointer(function + layout_.function_closure));
  values.resize(std::min(values.size(), kMaxCells));
  for (Address& value : values) {
    value = memory_.pointer(value + layout_.cell_value);
  }
  return values;
}

std::vector<Address> Objects::set_items(Address set) const {
  const std::size_t slots = memory_.pointer(set + layout_.set_mask) + 1;
  if (slots > kMaxItems) return {};
  const auto table = words(memory_.pointer(set + layout_.set_table), 2 * slots);
  std::vector<Address> items;
  for (std::size_t i = 0; i < table.size(); i += 2) {
    const bool deleted = table[i + 1] == ~Address{0};
    if (table[i] != 0 && !deleted) items.push_back(table[i]);
  }
  return items;
}

Address Objects::follow(Address pointer, Trail* trail) const {
  const Address value = memory_.pointer(pointer);
  if (trail != nullptr) trail->push_back(copy_of(pointer, value));
  return value;
}

// `values` is null unless the keys are shared between instances.
std::vector<Objects::Item> Objects::items(Address keys, Address values) const {
  const std::size_t count = memory_.pointer(keys + layout_.keys_entry_count);
  if (count > kMaxItems) return {};

  Address index_bytes = 0;
  bool has_hashes = true;
  if (layout_.keys_size != kAbsent) {
    const Address size = memory_.pointer(keys + layout_.keys_size);
    index_bytes = size * (size <= 0xFF ? 1 : size <= 0xFFFF ? 2 : 4);
  } else {
    const auto byte = [&](Offset field) {
      return memory_.value<std::uint8_t>(keys + field).value_or(0);
    };
    index_bytes = Address{1} << (byte(layout_.keys_log2_index_bytes) & 63);
    has_hashes = byte(layout_.keys_kind) == 0;
  }
  const std::size_t width = has_hashes ? 3 : 2;
  const Address table = keys + layout_.keys_indices + index_bytes;
  const auto entries = words(table, count * width);
  // An instance may have room for fewer values than its class has keys.
  std::vector<Address> own(values == 0 ? 0 : entries.size() / width);
  if (!own.empty()) {
    memory_.read_some(values + layout_.values_items,
                      std::as_writable_bytes(std::span(own)));
  }

  std::vector<Item> items;
  for (std::size_t i = 0; i < entries.size() / width; ++i) {
    const std::size_t last = (i + 1) * width - 1;
    const Item item =
        values == 0
            ? Item{entries[last - 1], entries[last], table + last * kWord}
            : Item{entries[last - 1], own[i],
                   values + layout_.values_items + i * kWord};
    if (item.key != 0 && item.value != 0) items.push_back(item);
  }
  return items;
}

std::vector<Objects::Item> Objects::dict_items(Address dict,
                                               Trail* trail) const {
  const Address keys = follow(dict + layout_.dict_keys, trail);
  const Address values = memory_.pointer(dict + layout_.dict_values);
  if (trail != nullptr && values != 0) {
    trail->push_back(copy_of(dict + layout_.dict_values, values));
  }
  return items(keys, values);
}

Address Objects::find(const std::vector<Item>& items,
                      std::string_view key) const {
  const Item* item = find_item(items, key);
  return item == nullptr ? 0 : item->value;
}

const Objects::Item* Objects::find_item(const std::vector<Item>& items,
                                        std::string_view key) const {
  // A module has hundreds of keys, and most are ruled out by their length.
  constexpr std::size_t kBatchSize = 64;
  std::array<std::uint64_t, kBatchSize> lengths{};
  std::array<os::ReadRequest, kBatchSize> requests;
  for (std::size_t first = 0; first < items.size(); first += kBatchSize) {
    const std::size_t count = std::min(kBatchSize, items.size() - first);
    for (std::size_t i = 0; i < count; ++i) {
      requests[i] = {items[first + i].key + layout_.string_length,
                     bytes_of(lengths[i])};
    }
    memory_.read_all(std::span(requests).first(count));
    for (std::size_t i = 0; i < count; ++i) {
      if (!requests[i].done || lengths[i] != key.size()) continue;
      const auto text = string(items[first + i].key);
      if (text && text->utf8 == key) return &items[first + i];
    }
  }
  return nullptr;
}

Address Objects::dict_item(Address dict, std::string_view key) const {
  return find(dict_items(dict), key);
}

std::vector<Objects::Item> Objects::attributes(Address object,
                                               Trail* trail) const {
  const Address type = memory_.pointer(object + layout_.object_type);
  const Address flags = memory_.pointer(type + layout_.type_flags);
  if (!has_bit(flags, layout_.flag_managed_dict)) {
    const Address offset = memory_.pointer(type + layout_.type_dict_offset);
    const Address dict = offset == 0 ? 0 : follow(object + offset, trail);
    return dict == 0 ? std::vector<Item>() : dict_items(dict, trail);
  }

  // An instance has no dict until someone asks for it. Until then each version
  // has another place for the values.
  const Address dict = follow(object - layout_.managed_dict_before, trail);
  if (dict != 0 && dict % 2 == 0) return dict_items(dict, trail);
  Address values = 0;
  if (dict != 0) {
    values = dict + 1;
  } else if (layout_.managed_values_before != kAbsent) {
    values = follow(object - layout_.managed_values_before, trail);
  } else if (has_bit(flags, layout_.flag_inline_values)) {
    values = object + memory_.pointer(type + layout_.type_basic_size);
    // A dead object that had a dict still has its old values here.
    const Address valid = values + layout_.values_valid;
    if (memory_.value<std::uint8_t>(valid) != 1) return {};
    if (trail != nullptr) trail->push_back(copy_of(valid, std::uint8_t{1}));
  }
  if (values == 0) return {};
  return items(memory_.pointer(type + layout_.type_shared_keys), values);
}

Address Objects::attribute(Address object, std::string_view name) const {
  return find(attributes(object), name);
}

Address Objects::module(Address interpreter, std::string_view name) const {
  return dict_item(memory_.pointer(interpreter + layout_.interp_modules), name);
}

std::uint64_t Objects::module_count(Address interpreter) const {
  return length(memory_.pointer(interpreter + layout_.interp_modules));
}

}  // namespace gpuprof::cpython
