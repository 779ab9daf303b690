#include "lib/profile/snapshots/values.h"

namespace gpuprof::profile::snapshots {
namespace {

Value value_of(Value::Kind kind, std::uint64_t index) {
  return {kind, static_cast<std::uint32_t>(index)};
}

}  // namespace

Value Values::add_number(std::uint64_t number) {
  if (number >> Value::kIndexBits == 0) return value_of(Value::kSmall, number);
  numbers_.push_back(number);
  bytes_ += 2 * sizeof number;
  return value_of(Value::kLarge, numbers_.size() - 1);
}

Value Values::add_text(std::string_view text) {
  texts_.emplace_back(text);
  bytes_ += sizeof(std::string) + text.size();
  return value_of(Value::kText, texts_.size() - 1);
}

Value Values::add_container(Value::Kind kind) {
  containers_.emplace_back();
  bytes_ += sizeof(std::vector<Value>);
  return value_of(kind, containers_.size() - 1);
}

void Values::append(Value container, std::span<const Value> items) {
  std::vector<Value>& all = containers_[container.index];
  const std::size_t capacity = all.capacity();
  all.insert(all.end(), items.begin(), items.end());
  bytes_ += (all.capacity() - capacity) * sizeof(Value);
  item_count_ += items.size();
}

void Values::clear() {
  numbers_.clear();
  texts_.clear();
  containers_.clear();
  bytes_ = item_count_ = 0;
}

std::optional<std::uint64_t> Values::number(Value value) const {
  if (value.kind == Value::kSmall) return std::uint64_t{value.index};
  if (value.kind == Value::kLarge) return numbers_[value.index];
  return std::nullopt;
}

std::string_view Values::text(Value value) const {
  if (value.kind != Value::kText) return {};
  return texts_[value.index];
}

std::span<const Value> Values::items(Value container) const {
  if (container.kind != Value::kList && container.kind != Value::kDict) {
    return {};
  }
  return containers_[container.index];
}

Value Values::at(Value dict, std::string_view key) const {
  if (dict.kind != Value::kDict) return {};
  const std::span<const Value> pairs = items(dict);
  // From the end, since a later entry replaces an earlier one.
  for (std::size_t end = pairs.size(); end >= 2; end -= 2) {
    if (text(pairs[end - 2]) == key) return pairs[end - 1];
  }
  return {};
}

}  // namespace gpuprof::profile::snapshots
