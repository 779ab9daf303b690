// Reads Python objects out of a target. A bad pointer or an object of the wrong
// shape gives an empty result, and every length has a limit.
#pragma once

#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "lib/cpython/layout/layout.h"
#include "lib/os/memory.h"

namespace gpuprof::cpython {

inline constexpr std::size_t kMaxStringLength = 65'536;
inline constexpr std::size_t kMaxTypeNameLength = 63;
inline constexpr Address kWord = sizeof(Address);

// A copy of some of the target's bytes. Whatever was decoded from it is valid
// for as long as the target has the same bytes at that address.
struct CopiedBytes {
  Address address = 0;
  std::string bytes;
};

template <typename T>
CopiedBytes copy_of(Address address, T value) {
  std::string bytes(sizeof value, '\0');
  std::memcpy(bytes.data(), &value, sizeof value);
  return {address, std::move(bytes)};
}

// The pointers that were followed to reach something.
using Trail = std::vector<CopiedBytes>;

// How an object can be read. Subclasses count.
enum class Shape {
  kOther,
  kString,
  kList,
  kTuple,
  kDict,
  kCell,
  kInstance,  // It may have attributes, and is no class or Python module.
};

struct String {
  std::string utf8;
  bool truncated = false;
  CopiedBytes source;
};

// Keeps no state, so any thread that may use `memory` may use it.
class Objects {
 public:
  struct Item {
    Address key;
    Address value;
    Address slot = 0;  // Where `value` lies.
  };

  Objects(os::Memory& memory, const Layout& layout)
      : memory_(memory), layout_(layout) {}

  os::Memory& memory() const { return memory_; }
  const Layout& layout() const { return layout_; }

  std::string name_of_type(Address type) const;
  std::string type_name(Address object) const;

  // Whether the object's type, or one of its primary bases, has this name.
  bool is_instance(Address object, std::string_view type) const;
  bool is_subtype(Address type, std::string_view base_name) const;

  Shape shape_of(Address object) const;
  Shape shape_of_instances(Address type) const;
  // Of a list, a tuple or a dict.
  std::uint64_t length(Address object) const;

  std::optional<String> string(Address object,
                               std::size_t limit = kMaxStringLength) const;
  std::optional<CopiedBytes> bytes(Address object, std::size_t limit) const;
  std::optional<std::uint64_t> natural_number(Address object) const;

  // What FrameFields can read. From 3.11 the object only points to that.
  Address frame_in(Address frame_object) const;

  std::vector<Address> list_items(Address list) const;
  std::vector<Address> tuple_items(Address tuple) const;
  std::vector<Address> closure_values(Address function) const;
  std::vector<Address> set_items(Address set) const;
  std::vector<Item> dict_items(Address dict, Trail* trail = nullptr) const;
  // Those of the instance, not of its class.
  std::vector<Item> attributes(Address object, Trail* trail = nullptr) const;
  // Null if none has that string as its key.
  const Item* find_item(const std::vector<Item>& items,
                        std::string_view key) const;

  // The next three give null when there is no such entry.
  Address dict_item(Address dict, std::string_view key) const;
  // An attribute of the instance, not of its class.
  Address attribute(Address object, std::string_view name) const;
  Address module(Address interpreter, std::string_view name) const;
  std::uint64_t module_count(Address interpreter) const;

 private:
  std::optional<CopiedBytes> copy(Address address, std::size_t size) const;
  std::vector<Address> words(Address address, std::size_t count) const;
  Address follow(Address pointer, Trail* trail) const;
  std::vector<Item> items(Address keys, Address values) const;
  Address find(const std::vector<Item>& items, std::string_view key) const;

  os::Memory& memory_;
  const Layout& layout_;
};

}  // namespace gpuprof::cpython
