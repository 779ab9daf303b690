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
  for (auto [entry, end] = by_hash_.equal_range(hash); entry != end; ++entry) {
    if (frames_[entry->second] == frame) return {entry->second, false};
  }
  const auto id = static_cast<FrameId>(frames_.size());
  frames_.push_back(std::move(frame));
  by_hash_.emplace(hash, id);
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
  const StackId next = caller + 1;
  if (next == nodes_.size()) nodes_.push_back({caller, frame});
  if (nodes_[next].caller == caller && nodes_[next].frame == frame) return next;

  const auto [entry, added] =
      branches_.try_emplace(std::uint64_t{caller} << 32 | frame, nodes_.size());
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
