#include "lib/profile/snapshots/snapshot_builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <climits>

#include "lib/base/text.h"
#include "lib/capture/markers.h"
#include "lib/frameworks/allocator_snapshot.h"
#include "lib/frameworks/native_names.h"
#include "lib/profile/snapshots/limits.h"
#include "lib/profile/time_limits.h"
#include "lib/profile/traces/limits.h"

namespace gpuprof::profile::snapshots {
namespace {

constexpr std::size_t kLongestFrameText = 4096;

Entry::Action action_named(std::string_view name) {
  using enum Entry::Action;
  if (name == frameworks::kAllocAction) return kAllocate;
  if (name == frameworks::kFreeRequestedAction) return kRequestFree;
  if (name == frameworks::kFreeCompletedAction) return kCompleteFree;
  if (name == frameworks::kOutOfMemoryAction) return kOutOfMemory;
  if (std::ranges::count(frameworks::kReserveActions, name) > 0) {
    return kReserve;
  }
  return std::ranges::count(frameworks::kReleaseActions, name) > 0 ? kRelease
                                                                   : kOther;
}

// As gpuprof's own symbols are spelled.
std::string_view without_parameters(std::string_view function) {
  const std::size_t end = function.rfind(')');
  if (end == function.npos ||
      (end + 1 < function.size() && function.substr(end) != ") const")) {
    return function;
  }
  int depth = 0;
  for (std::size_t at = end; at > 0; --at) {
    if (function[at] == ')') ++depth;
    if (function[at] == '(' && --depth == 0) return function.substr(0, at);
  }
  return function;
}

Frame frame_named(std::string name, std::string file, int line) {
  // As in gpuprof's own export.
  if (file.empty() && name.starts_with('[') && name.ends_with(']')) {
    return {.name = std::move(name)};
  }
  if (!frameworks::is_native_snapshot_file(file)) {
    return {.kind = Frame::Kind::kPython,
            .name = name,
            .qualified_name = name,
            .file = std::move(file),
            .line = line};
  }
  // The library is not always told, so a name must show that it is CPython's.
  const bool is_plumbing =
      name == "??" || frameworks::is_interpreter_plumbing(name);
  const bool has_line = !frameworks::is_binary_snapshot_file(file);
  return {.kind = Frame::Kind::kNative,
          .name = std::string(without_parameters(name)),
          .file = has_line ? file : "",
          .line = has_line ? line : 0,
          .library = file.empty() ? "??" : file,
          .interpreter = is_plumbing};
}

}  // namespace

// PyTorch shares only frames, their lists and small tuples, and the first two
// are visited once. So more visits than items mean that a pickle repeats its
// parts, by which a small file could stand for any number of blocks.
std::span<const Value> SnapshotBuilder::visit(Value container, Value::Kind kind,
                                              std::string_view what) {
  if (container.kind != kind) {
    throw no_snapshot(path_,
                      fmt::format("{} is not a {}", what,
                                  kind == Value::kDict ? "dict" : "list"));
  }
  const std::span<const Value> items = values_.items(container);
  visited_items_ += items.size();
  if (visited_items_ > 2 * values_.item_count()) {
    throw no_snapshot(path_, "it refers to the same parts over and over");
  }
  return items;
}

std::uint64_t SnapshotBuilder::number(Value dict, std::string_view key) const {
  const auto found = values_.number(values_.at(dict, key));
  if (!found) {
    throw no_snapshot(path_, fmt::format("a part lacks the number '{}'", key));
  }
  return *found;
}

std::uint64_t SnapshotBuilder::size(Value dict, std::string_view key) const {
  const std::uint64_t bytes = number(dict, key);
  if (bytes > kMaxBytes) {
    throw no_snapshot(path_, "a size is negative, or beyond any device");
  }
  return bytes;
}

Device& SnapshotBuilder::device(std::uint64_t ordinal) {
  if (ordinal >= kMaxDevices) {
    throw no_snapshot(path_,
                      fmt::format("it has more than {} devices", kMaxDevices));
  }
  return snapshot_[static_cast<std::uint32_t>(ordinal)];
}

FrameId SnapshotBuilder::frame_of(Value frame) {
  const std::uint32_t index = frame.index;
  if (const auto known = frames_.find(index);
      known != frames_.end() && frame.kind == Value::kDict) {
    return known->second;
  }
  visit(frame, Value::kDict, "a frame");
  const auto text = [&](std::string_view key) {
    return valid_utf8(
        values_.text(values_.at(frame, key)).substr(0, kLongestFrameText));
  };
  const std::uint64_t line =
      values_.number(values_.at(frame, "line")).value_or(0);
  const std::size_t count = stacks_.frame_count();
  const FrameId id =
      stacks_.intern(frame_named(text("name"), text("filename"),
                                 line > INT_MAX ? 0 : static_cast<int>(line)));
  if (id >= count) {
    const Frame& added = stacks_.frame(id);
    name_bytes_ += sizeof added + 2 * (added.name.size() + added.file.size());
  }
  if (name_bytes_ > kMaxNameBytes) {
    throw too_large(path_,
                    fmt::format("the limit for its distinct frames is {}",
                                bytes_text(kMaxNameBytes)));
  }
  return frames_[index] = id;
}

StackId SnapshotBuilder::stack_of(Value frames) {
  if (frames.kind != Value::kList) return kEmptyStack;
  const auto [known, is_new] =
      known_stacks_.try_emplace(std::uint32_t{frames.index}, kEmptyStack);
  if (!is_new) return known->second;

  auto innermost_first = visit(frames, Value::kList, "'frames'");
  while (!innermost_first.empty() &&
         frameworks::takes_snapshot_stacks(
             stacks_.frame(frame_of(innermost_first.front())).name)) {
    innermost_first = innermost_first.subspan(1);
  }
  StackId stack = kEmptyStack;
  if (innermost_first.size() > traces::kMaxStackDepth) {
    innermost_first = innermost_first.first(traces::kMaxStackDepth);
    stack = stacks_.push(
        stack, stacks_.intern({.name = std::string(capture::kTruncated)}));
  }
  for (auto at = innermost_first.rbegin(); at != innermost_first.rend(); ++at) {
    stack = stacks_.push(stack, frame_of(*at));
  }
  return known->second = stack;
}

Segment::Block SnapshotBuilder::block_of(Value block) {
  using State = Segment::Block::State;
  visit(block, Value::kDict, "a block");
  const std::string_view state = values_.text(values_.at(block, "state"));
  if (!state.starts_with("active") && state != frameworks::kFreeBlock) {
    throw no_snapshot(path_, "a block has no known state");
  }
  const std::uint64_t bytes = size(block, "size");
  if ((segment_bytes_ += bytes) > kMaxBytes) {
    throw no_snapshot(path_, "its segments are larger than any device");
  }
  return {
      .size = bytes,
      .requested_size = std::min(
          bytes,
          values_.number(values_.at(block, "requested_size")).value_or(bytes)),
      .state = state == frameworks::kAllocatedBlock ? State::kAllocated
               : state == frameworks::kFreeBlock    ? State::kFree
                                                    : State::kPendingFree,
      .stack = stack_of(values_.at(block, "frames"))};
}

void SnapshotBuilder::add_segment(Value segment) {
  visit(segment, Value::kDict, "a segment");
  const auto number_or_zero = [&](std::string_view key) {
    return values_.number(values_.at(segment, key)).value_or(0);
  };
  Segment result{.address = number(segment, "address"),
                 .stream = number_or_zero("stream"),
                 .small = values_.text(values_.at(segment, "segment_type")) ==
                          frameworks::kSmallSegment,
                 .expandable = number_or_zero("is_expandable") != 0,
                 .pool_id = {0, 0}};
  const auto pool_id = values_.items(values_.at(segment, "segment_pool_id"));
  for (std::size_t i = 0; i < std::min<std::size_t>(pool_id.size(), 2); ++i) {
    result.pool_id[i] = values_.number(pool_id[i]).value_or(0);
  }
  const auto blocks =
      visit(values_.at(segment, "blocks"), Value::kList, "'blocks'");
  std::uint64_t total = 0;
  result.blocks.reserve(blocks.size());
  for (const Value block : blocks) {
    total += result.blocks.emplace_back(block_of(block)).size;
  }
  if (total != size(segment, "total_size")) {
    throw no_snapshot(path_, "a segment's blocks do not add up to its size");
  }
  device(number_or_zero("device")).segments.push_back(std::move(result));
}

void SnapshotBuilder::add_entry(std::uint64_t ordinal, Value entry) {
  using Action = Entry::Action;
  visit(entry, Value::kDict, "an entry of 'device_traces'");
  Entry result{action_named(values_.text(values_.at(entry, "action")))};
  const std::uint64_t time =
      values_.number(values_.at(entry, "time_us")).value_or(0);
  if (time <= kLatestTime / kMicrosecond) {
    result.realtime = static_cast<Nanos>(time) * kMicrosecond;
  }
  if (result.action != Action::kOther) {
    result.size = size(entry, "size");
    result.stack = stack_of(values_.at(entry, "frames"));
    if (result.action != Action::kOutOfMemory) {
      result.address = number(entry, "addr");
    }
  }
  std::deque<Entry>& history = device(ordinal).history;
  if (history.size() == traces::kMaxEvents) {
    throw too_large(path_, fmt::format("the limit is {} million entries",
                                       traces::kMaxEvents / 1'000'000));
  }
  history.push_back(result);
}

void SnapshotBuilder::add_whole(Value root) {
  // torch.cuda.memory_snapshot() gives the segments alone.
  const Value segments =
      root.kind == Value::kList ? root : values_.at(root, "segments");
  if (segments.kind != Value::kList) {
    throw no_snapshot(path_, "it has no list of segments");
  }
  for (const Value segment : values_.items(segments)) add_segment(segment);
  std::uint64_t ordinal = 0;
  for (const Value history : values_.items(values_.at(root, "device_traces"))) {
    for (const Value entry : visit(history, Value::kList, "a device's trace")) {
      add_entry(ordinal, entry);
    }
    ++ordinal;
  }
}

void SnapshotBuilder::forget_values() {
  // Not clear(), whose time follows the most that they ever held.
  frames_ = decltype(frames_)();
  known_stacks_ = decltype(known_stacks_)();
  visited_items_ = 0;
}

}  // namespace gpuprof::profile::snapshots
