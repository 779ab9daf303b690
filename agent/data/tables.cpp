#include "agent/data/tables.h"

#include <utility>

namespace gpuprof::agent {
namespace {

// Each entry is held twice until it has been sent.
constexpr std::size_t kEntryOverhead = 48;
constexpr std::size_t kLongestString = 64 << 10;

}  // namespace

std::uint32_t Tables::string(std::string_view text) {
  if (text.empty()) return 0;
  text = text.substr(0, kLongestString);
  if (const auto found = strings_.find(text); found != strings_.end()) {
    return found->second;
  }
  new_.strings.emplace_back(text);
  bytes_ += 2 * (kEntryOverhead + text.size());
  const auto entry = strings_.emplace(text, strings_.size() + 1).first;
  strings_by_id_.push_back(&entry->first);
  return entry->second;
}

std::uint32_t Tables::stack(std::uint32_t caller, const Frame& frame) {
  const auto [top, new_frame] = frames_.try_emplace(frame, frames_.size() + 1);
  if (new_frame) {
    frames_by_id_.push_back(&top->first);
    new_.frames.push_back(frame);
    bytes_ += kEntryOverhead + 2 * sizeof frame;
  }
  return stack(Node{caller, top->second});
}

std::uint32_t Tables::stack(Node node) {
  const auto [entry, added] = stacks_.try_emplace(
      std::uint64_t{node.caller} << 32 | node.frame, stacks_.size() + 1);
  if (added) {
    nodes_.push_back(node);
    new_.stack_parents.push_back(node.caller);
    new_.stack_frames.push_back(node.frame);
    bytes_ += kEntryOverhead;
  }
  return entry->second;
}

std::uint32_t Tables::with_marker(std::uint32_t caller,
                                  std::string_view marker) {
  return stack(caller, {.kind = Frame::kMarker, .name = string(marker)});
}

std::uint32_t Tables::type(const EventType& type) {
  const auto [entry, added] = types_.try_emplace(type, types_.size() + 1);
  if (added) {
    new_.types.push_back(type);
    bytes_ += kEntryOverhead + 2 * sizeof type;
  }
  return entry->second;
}

Definitions Tables::take_new() { return std::exchange(new_, {}); }

}  // namespace gpuprof::agent
