#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "lib/frameworks/frame_class.h"
#include "lib/profile/id_index.h"

namespace gpuprof::profile {

struct Frame {
  using Kind = frameworks::FrameKind;

  Kind kind = Kind::kMarker;
  std::string name = {};
  std::string qualified_name = {};
  std::string file = {};
  int line = 0;
  int function_line = 0;
  std::string library = {};
  std::uint64_t address = 0;  // In the library, for code without a name.
  bool inlined = false;
  bool interpreter = false;
  std::string model = {};  // These two are of a module, as in v1::Frame.
  std::string outer_classes = {};
  bool jit = false;  // It has no line, because of CPython's JIT.

  // Set by StackTree::intern() from the fields above, and corrected by what the
  // whole profile shows once it is loaded.
  frameworks::FrameClass traits = {};

  auto identity() const {
    return std::tie(kind, name, qualified_name, file, line, function_line,
                    library, address, inlined, interpreter, model,
                    outer_classes, jit);
  }
  bool operator==(const Frame& other) const {
    return identity() == other.identity();
  }
  auto operator<=>(const Frame& other) const {
    return identity() <=> other.identity();
  }

  // From its package onwards, or from the folder of the job's script.
  std::string_view short_path() const {
    return std::string_view(file).substr(
        std::min<std::size_t>(file.size(), traits.short_path_start));
  }

  bool is_marker(std::string_view marker) const {
    return kind == Kind::kMarker && name == marker;
  }
};

using FrameId = std::uint32_t;
using StackId = std::uint32_t;
inline constexpr StackId kEmptyStack = 0;

// Distinct frames, numbered in the order of their arrival. Their addresses
// last.
class FrameTable {
 public:
  // Also says whether it is new.
  std::pair<FrameId, bool> insert(Frame frame);

  std::size_t size() const { return frames_.size(); }
  const Frame& operator[](FrameId id) const { return frames_[id]; }
  void set_traits(FrameId id, const frameworks::FrameClass& traits) {
    frames_[id].traits = traits;
  }

 private:
  std::deque<Frame> frames_;
  IdIndex index_;
};

// Interned stacks. Equal stacks have equal ids, and a caller's id is the lower.
class StackTree {
 public:
  FrameId intern(Frame frame);
  // For a frame of another tree, whose traits are known already.
  FrameId intern_classified(Frame frame) {
    return frames_.insert(std::move(frame)).first;
  }
  StackId push(StackId caller, FrameId frame);
  void set_traits(FrameId id, const frameworks::FrameClass& traits) {
    frames_.set_traits(id, traits);
  }

  std::size_t size() const { return nodes_.size(); }
  std::size_t frame_count() const { return frames_.size(); }
  const Frame& frame(FrameId id) const { return frames_[id]; }

  // These need a stack that is not empty.
  StackId caller(StackId stack) const { return nodes_[stack].caller; }
  FrameId top_id(StackId stack) const { return nodes_[stack].frame; }
  const Frame& top(StackId stack) const { return frame(top_id(stack)); }

  // Outermost first.
  std::vector<FrameId> frames(StackId stack) const;

  // The innermost frame that satisfies `predicate`, or null.
  template <typename Predicate>
  const Frame* innermost(StackId stack, Predicate predicate) const {
    for (; stack != kEmptyStack; stack = caller(stack)) {
      if (predicate(top(stack))) return &top(stack);
    }
    return nullptr;
  }

 private:
  struct Node {
    StackId caller = kEmptyStack;
    FrameId frame = 0;
  };

  FrameTable frames_;
  std::vector<Node> nodes_ = {Node{}};
  // By caller and frame, the stacks whose id does not directly follow their
  // caller's. A new stack's frames are pushed one after the other, so most need
  // no entry, and are found without a cache miss.
  IdIndex branches_;
};

}  // namespace gpuprof::profile
