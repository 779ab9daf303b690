// The interned strings, frames and stacks of a producer or an agent, and how
// they move into a ChunkBuilder's. A `Message` is a v1::Chunk or a
// v1::AgentBatch. Entry 0 of each table is implicit, and empty.
#pragma once

#include <algorithm>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lib/capture/chunk_builder.h"

namespace gpuprof::capture {

// Tables in which every id is in range, whatever was offered to them.
class Tables {
 public:
  struct Stack {
    StackId caller = kEmptyStack;
    FrameId frame = 0;
  };

  // Appends what `message` defines. Returns false, perhaps having taken a part,
  // if an id is out of range or bytes() would pass `max_bytes`.
  template <typename Message>
  [[nodiscard]] bool extend(
      const Message& message,
      std::size_t max_bytes = std::numeric_limits<std::size_t>::max()) {
    if (message.stack_parents_size() != message.stack_frames_size()) {
      return false;
    }
    const auto fits = [&](std::size_t size) {
      return (bytes_ += kEntryBytes + size) <= max_bytes;
    };
    for (const std::string& text : message.strings()) {
      if (!fits(text.size())) return false;
      strings_.push_back(text);
    }
    for (const v1::Frame& frame : message.frames()) {
      if (!fits(sizeof frame) || !has_string(last_string_of(frame))) {
        return false;
      }
      // A fresh copy, since unknown fields would take memory beyond the limit.
      v1::Frame known = frame;
      known.DiscardUnknownFields();
      frames_.emplace_back().CopyFrom(known);
    }
    for (int i = 0; i < message.stack_parents_size(); ++i) {
      const Stack stack{message.stack_parents(i), message.stack_frames(i)};
      if (!fits(0) || !has_stack(stack.caller) ||
          stack.frame >= frames_.size()) {
        return false;
      }
      stacks_.push_back(stack);
    }
    return true;
  }

  bool has_string(StringId id) const { return id < strings_.size(); }
  bool has_stack(StackId id) const { return id < stacks_.size(); }

  const std::string& string(StringId id) const { return strings_[id]; }
  const v1::Frame& frame(FrameId id) const { return frames_[id]; }
  const Stack& stack(StackId id) const { return stacks_[id]; }

  // Roughly how much memory they take.
  std::size_t bytes() const { return bytes_; }

  // The highest of the string ids in a frame.
  static StringId last_string_of(const v1::Frame& frame) {
    return std::max({frame.name(), frame.qualified_name(), frame.file(),
                     frame.library(), frame.build_id(), frame.model(),
                     frame.outer_classes()});
  }

 private:
  static constexpr std::size_t kEntryBytes = 16;

  std::vector<std::string> strings_ = {""};
  std::vector<v1::Frame> frames_ = std::vector<v1::Frame>(1);
  std::vector<Stack> stacks_ = std::vector<Stack>(1);
  std::size_t bytes_ = 0;
};

// Copies stacks from one Tables into one builder, each when it is first asked
// for, and remembers their new ids.
class StackTranslator {
 public:
  // `id` must be in `from`.
  StackId translate(const Tables& from, StackId id, ChunkBuilder& to) {
    return translate(from, id, to,
                     [](StackId, const v1::Frame&) -> std::optional<StackId> {
                       return std::nullopt;
                     });
  }

  // `replace(caller, frame)` may return a stack of `to` that stands for `frame`
  // on top of `caller`, as when an address expands to several inlined frames.
  // If it returns nullopt, the frame is copied.
  template <typename Replace>
  StackId translate(const Tables& from, StackId id, ChunkBuilder& to,
                    Replace replace) {
    // A caller's id is lower than its callee's, so this covers the callers too.
    if (stacks_.size() <= id) stacks_.resize(id + 1);
    std::vector<StackId> missing;
    for (; id != kEmptyStack && stacks_[id] == kEmptyStack;
         id = from.stack(id).caller) {
      missing.push_back(id);
    }
    StackId copy = stacks_[id];
    for (auto at = missing.rbegin(); at != missing.rend(); ++at) {
      const FrameId top = from.stack(*at).frame;
      const std::optional<StackId> replaced = replace(copy, from.frame(top));
      copy = replaced ? *replaced : to.stack(copy, frame(from, top, to));
      stacks_[*at] = copy;
    }
    return copy;
  }

  // Copies the samples and events of `chunk`, whose ids are in `from`, into the
  // builder's current chunk, which must have none yet.
  void copy_columns(const Tables& from, const v1::Chunk& chunk,
                    ChunkBuilder& to) {
    v1::Samples& samples = *to.chunk().mutable_samples() = chunk.samples();
    for (StackId& id : *samples.mutable_stack()) id = translate(from, id, to);
    for (StringId& id : *samples.mutable_syscall()) {
      id = to.string(from.string(id));
    }
    for (v1::Events& events : *to.chunk().mutable_events() = chunk.events()) {
      for (StackId& id : *events.mutable_stack()) id = translate(from, id, to);
      for (v1::EventType& type : *events.mutable_types()) {
        type.set_name(to.string(from.string(type.name())));
      }
    }
  }

  // Call it when the builder is reset, or `replace` would now answer otherwise.
  void forget() {
    frames_.clear();
    stacks_.clear();
  }

 private:
  FrameId frame(const Tables& from, FrameId id, ChunkBuilder& to) {
    if (frames_.size() <= id) frames_.resize(id + 1);
    if (id == 0 || frames_[id] != 0) return frames_[id];
    v1::Frame copy = from.frame(id);
    copy.set_name(to.string(from.string(copy.name())));
    copy.set_qualified_name(to.string(from.string(copy.qualified_name())));
    copy.set_file(to.string(from.string(copy.file())));
    copy.set_library(to.string(from.string(copy.library())));
    copy.set_build_id(to.string(from.string(copy.build_id())));
    copy.set_model(to.string(from.string(copy.model())));
    copy.set_outer_classes(to.string(from.string(copy.outer_classes())));
    return frames_[id] = to.frame(copy);
  }

  // The builder's ids by those of the tables. Zero until they are copied.
  std::vector<FrameId> frames_;
  std::vector<StackId> stacks_;
};

// Appends one message's definitions to another's, unchecked.
template <typename Message>
void append_tables(const Message& from, Message& to) {
  to.mutable_strings()->MergeFrom(from.strings());
  to.mutable_frames()->MergeFrom(from.frames());
  to.mutable_stack_parents()->MergeFrom(from.stack_parents());
  to.mutable_stack_frames()->MergeFrom(from.stack_frames());
}

// A stack without the native frames on its top, of which at most `max_frames`
// are taken off. `tables` holds whole tables that nothing has checked: the walk
// stops at an id that is out of range.
template <typename Message>
StackId without_native_top(const Message& tables, StackId stack,
                           int max_frames) {
  const auto holds = [](std::uint32_t id, int size) {
    return id >= 1 && std::cmp_less_equal(id, size);
  };
  const int stacks =
      std::min(tables.stack_frames_size(), tables.stack_parents_size());
  for (int i = 0; i < max_frames && holds(stack, stacks); ++i) {
    const FrameId top = tables.stack_frames(static_cast<int>(stack - 1));
    if (!holds(top, tables.frames_size()) ||
        tables.frames(static_cast<int>(top - 1)).kind() != v1::Frame::NATIVE) {
      break;
    }
    stack = tables.stack_parents(static_cast<int>(stack - 1));
  }
  return stack;
}

}  // namespace gpuprof::capture
