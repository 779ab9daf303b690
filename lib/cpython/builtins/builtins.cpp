#include "lib/cpython/builtins/builtins.h"

#include <algorithm>
#include <array>

namespace gpuprof::cpython {
namespace {

// Extensions fill in a type's fields by position, so these never move.
constexpr Address kCallBeforeBase = 16 * kWord;
constexpr Address kMembersBeforeBase = 2 * kWord;
constexpr Address kDictAfterBase = kWord;

// PyMemberDef, which is part of the stable ABI.
struct MemberDefinition {
  Address name;
  std::int32_t type;
  std::int64_t offset;
  std::int32_t flags;
  Address doc;
};

// No header declares these two. They are the same in all supported versions.
struct DequeEnds {
  Address left_block;
  Address right_block;
  std::int64_t left_index;
  std::int64_t right_index;
};
struct DequeBlock {
  Address left;
  std::array<Address, 64> items;
};

}  // namespace

Address member(const Objects& objects, Address object, std::string_view name) {
  constexpr int kMaxMembers = 32;
  constexpr std::array kObjectTypes = {6, 16};  // T_OBJECT and T_OBJECT_EX.
  os::Memory& memory = objects.memory();
  const Layout& layout = objects.layout();
  const Address table =
      memory.pointer(memory.pointer(object + layout.object_type) +
                     layout.type_base - kMembersBeforeBase);
  std::string found(name.size() + 1, '\0');
  for (int i = 0; table != 0 && i < kMaxMembers; ++i) {
    const auto entry =
        memory.value<MemberDefinition>(table + i * sizeof(MemberDefinition));
    if (!entry || entry->name == 0) break;
    if (std::ranges::count(kObjectTypes, entry->type) > 0 &&
        memory.read(entry->name, std::as_writable_bytes(std::span(found))) &&
        found.back() == '\0' && found.starts_with(name)) {
      return memory.pointer(object + entry->offset);
    }
  }
  return 0;
}

Address class_dict(const Objects& objects, Address type) {
  if (!objects.is_instance(type, "type")) return 0;
  return objects.memory().pointer(type + objects.layout().type_base +
                                  kDictAfterBase);
}

bool is_callable_type(const Objects& objects, Address type) {
  return objects.memory().pointer(type + objects.layout().type_base -
                                  kCallBeforeBase) != 0;
}

std::vector<Address> deque_tail(const Objects& objects, Address deque,
                                std::size_t most) {
  if (objects.type_name(deque) != "collections.deque") return {};
  const std::size_t count = std::min(objects.length(deque), most);
  const auto ends = objects.memory().value<DequeEnds>(
      deque + objects.layout().object_length + kWord);
  if (!ends) return {};
  std::vector<Address> items;
  Address address = ends->right_block;
  for (std::int64_t last = ends->right_index; items.size() < count;) {
    const auto block = objects.memory().value<DequeBlock>(address);
    if (!block || last < 0 || last >= std::ssize(block->items)) return {};
    for (; last >= 0 && items.size() < count; --last) {
      items.push_back(block->items.at(last));
    }
    address = block->left;
    last = std::ssize(block->items) - 1;
  }
  std::ranges::reverse(items);
  return items;
}

std::vector<Address> list_tail(const Objects& objects, Address list,
                               std::size_t most) {
  if (objects.shape_of(list) != Shape::kList) return {};
  const std::size_t length = objects.length(list);
  std::vector<Address> items(std::min(length, most));
  const Address first =
      objects.memory().pointer(list + objects.layout().list_items) +
      (length - items.size()) * kWord;
  if (!objects.memory().read(first, std::as_writable_bytes(std::span(items)))) {
    return {};
  }
  return items;
}

std::optional<std::string> whole_text(const Objects& objects, Address object,
                                      std::size_t most) {
  if (objects.type_name(object) != "str") return std::nullopt;
  auto string = objects.string(object, most);
  if (!string || string->truncated) return std::nullopt;
  return std::move(string->utf8);
}

}  // namespace gpuprof::cpython
