#include "lib/profile/stack_tree.h"

#include <algorithm>

#include "lib/base/bytes.h"

namespace gpuprof::profile {

std::pair<FrameId, bool> FrameTable::insert(Frame frame) {
  const std::hash<std::string> hash_text;
  const std::size_t hash = hash_of(
      frame.kind, hash_text(frame.name), hash_text(frame.qualified_name),
      hash_text(frame.file), frame.line, frame.function_line,
      hash_text(frame.library), frame.address);
  const FrameId id = index_.find_or_add(
      hash, frames_.size(),
      [&](FrameId known) { return frames_[known] == frame; });
  if (id < frames_.size()) return {id, false};
  frames_.push_back(std::move(frame));
  return {id, true};
}

FrameId StackTree::intern(Frame frame) {
  const auto [id, added] = frames_.insert(std::move(frame));
  if (added) {
    const Frame& kept = frames_[id];
    frames_.set_traits(id,
                       frameworks::classify(kept.kind, kept.name, kept.file));
  }
  return id;
}

StackId StackTree::push(StackId caller, FrameId frame) {
  const auto matches = [&](StackId id) {
    return nodes_[id].caller == caller && nodes_[id].frame == frame;
  };
  StackId id = caller + 1;
  if (id < nodes_.size() && !matches(id)) {
    id = branches_.find_or_add(hash_of(caller, frame), nodes_.size(), matches);
  }
  if (id == nodes_.size()) nodes_.push_back({caller, frame});
  return id;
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
