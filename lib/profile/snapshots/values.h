#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gpuprof::profile::snapshots {

// A handle into Values. Four bytes, since most of a snapshot is references to
// frames.
struct Value {
  static constexpr int kIndexBits = 29;
  // kOther is None, and whatever a snapshot has no use for. A tuple is a list,
  // and a bool a number.
  enum Kind : std::uint32_t { kOther, kSmall, kLarge, kText, kList, kDict };

  Kind kind : 3 = kOther;
  std::uint32_t index : kIndexBits = 0;  // Of kSmall, the number itself.
};

// Plain data, as from a pickle or JSON. Containers refer to their items by
// handle, so they may share items, contain themselves and nest to any depth
// without any recursion here.
class Values {
 public:
  Value add_number(std::uint64_t number);
  Value add_text(std::string_view text);
  Value add_container(Value::Kind kind);
  // A dict's keys and values take turns.
  void append(Value container, std::span<const Value> items);
  void clear();

  // These give nothing for a value of another kind.
  std::optional<std::uint64_t> number(Value value) const;
  std::string_view text(Value value) const;
  std::span<const Value> items(Value container) const;
  // It takes time in proportion to the dict's size.
  Value at(Value dict, std::string_view key) const;

  // About what all this takes. Keep it under 4 GiB, so that indices fit.
  std::uint64_t bytes() const { return bytes_; }
  std::uint64_t item_count() const { return item_count_; }

 private:
  std::deque<std::uint64_t> numbers_;
  std::deque<std::string> texts_;
  std::deque<std::vector<Value>> containers_;
  std::uint64_t bytes_ = 0;
  std::uint64_t item_count_ = 0;
};

}  // namespace gpuprof::profile::snapshots
