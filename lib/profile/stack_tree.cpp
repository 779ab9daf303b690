#include "lib/profile/stack_tree.h"

#include <algorithm>

namespace gpuprof::profile {

FrameId StackTree::intern(const Frame& frame) {
  const auto [entry, added] = frame_ids_.try_emplace(frame, frames_.size());
  if (added) frames_.push_back(&entry->first);
  return entry->second;
}

StackId StackTree::push(StackId caller, FrameId frame) {
  const auto [entry, added] = stack_ids_.try_emplace(
      std::uint64_t{caller} << 32 | frame, nodes_.size());
  if (added) nodes_.push_back({caller, frame});
  return entry->second;
}

std::vector<FrameId> StackTree::frames(StackId stack) const {
  std::vector<FrameId> frames;
  for (; stack != kEmptyStack; stack = caller(stack)) {
    frames.push_back(top_id(stack));
  }
  std::ranges::reverse(frames);
  return frames;
}

}  // namespace gpuprof::profile
