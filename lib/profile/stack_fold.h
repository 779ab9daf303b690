#pragma once

#include <cstdint>
#include <deque>
#include <limits>
#include <vector>

#include "lib/profile/stack_tree.h"

namespace gpuprof::profile {

// A value for each stack of a tree, which follows from its caller's value and
// its top frame. Most stacks are only a way to deeper ones, so a value is
// computed when it is asked for, and few others are kept. Not for two threads
// at once.
template <typename Value>
class StackFold {
 public:
  // Turns the value of the caller of `stack` into that of `stack`.
  using Step = void (*)(const StackTree& stacks, StackId stack, Value& value);

  // The empty stack has `Value{}`. The tree must outlive this, and not grow.
  StackFold(const StackTree& stacks, Step step)
      : stacks_(stacks), step_(step), index_(stacks.size(), kNotKept) {
    keep(kEmptyStack, {});
  }
  StackFold(const StackFold&) = delete;
  StackFold& operator=(const StackFold&) = delete;

  // The reference lasts as long as this does.
  const Value& operator[](StackId stack) const {
    if (index_[stack] == kNotKept) compute(stack);
    return values_[index_[stack]];
  }

 private:
  // Every so many values on the way are kept too, which bounds the steps that
  // one lookup can repeat.
  static constexpr std::size_t kCheckpointInterval = 16;
  static constexpr auto kNotKept = std::numeric_limits<std::uint32_t>::max();

  void keep(StackId stack, const Value& value) const {
    index_[stack] = values_.size();
    values_.push_back(value);
  }

  void compute(StackId stack) const {
    for (; index_[stack] == kNotKept; stack = stacks_.caller(stack)) {
      path_.push_back(stack);
    }
    Value value = values_[index_[stack]];
    for (std::size_t steps = 1; !path_.empty(); ++steps) {
      stack = path_.back();
      path_.pop_back();
      step_(stacks_, stack, value);
      if (path_.empty() || steps % kCheckpointInterval == 0) keep(stack, value);
    }
  }

  const StackTree& stacks_;
  Step step_;
  // By stack, into values_. Pointers would make this the largest table of all.
  mutable std::vector<std::uint32_t> index_;
  mutable std::deque<Value> values_;
  mutable std::vector<StackId> path_;
};

}  // namespace gpuprof::profile
