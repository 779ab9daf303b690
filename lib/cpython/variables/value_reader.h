// What can be said of an object without running any of its code.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>

#include "lib/cpython/objects.h"

namespace gpuprof::cpython {

struct Value {
  std::string type;                      // Empty if no live object lies there.
  std::string literal = {};              // A number, True, False or None.
  std::optional<std::string> text = {};  // The start of a str.
  std::optional<std::uint64_t> length = {};
};

// It remembers types by address, so it must not outlast a dump. For one thread
// at a time.
class ValueReader {
 public:
  static constexpr std::size_t kMaxTextLength = 80;

  // `objects` must outlive it.
  explicit ValueReader(const Objects& objects) : objects_(objects) {}

  Value read(Address object);

 private:
  enum class Kind : std::uint8_t {
    kOther,
    kNone,
    kBool,
    kInt,
    kFloat,
    kString,
    kSized,  // Its length lies where a list's does.
    kSet,
  };
  struct Type {
    std::string name;
    Kind kind = Kind::kOther;
  };

  const Type& type_of(Address object);
  Kind kind_of(Address type) const;
  bool is_freed(Address object) const;
  std::string integer(Address object) const;

  const Objects& objects_;
  std::unordered_map<Address, Type> types_;
};

}  // namespace gpuprof::cpython
