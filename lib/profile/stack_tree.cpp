#include "lib/profile/stack_tree.h"

#include <algorithm>

namespace gpuprof::profile {

FrameId StackTree::intern(const Frame& frame) {
  auto entry = frame_ids_.lower_bound(frame);
  if (entry == frame_ids_.end() || entry->first != frame) {
    Frame classified = frame;
    classified.traits =
        frameworks::classify(frame.kind, frame.name, frame.file);
    entry =
        frame_ids_.emplace_hint(entry, std::move(classified), frames_.size());
    frames_.push_back(&entry->first);
  }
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
