#pragma once

#include <map>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "lib/frameworks/frame_class.h"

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

  // Set by StackTree::intern(). It follows from the fields above.
  frameworks::FrameClass traits = {};

  auto identity() const {
    return std::tie(kind, name, qualified_name, file, line, function_line,
                    library, address, inlined, interpreter);
  }
  bool operator==(const Frame& other) const {
    return identity() == other.identity();
  }
  auto operator<=>(const Frame& other) const {
    return identity() <=> other.identity();
  }

  bool is_marker(std::string_view marker) const {
    return kind == Kind::kMarker && name == marker;
  }
};

using FrameId = std::uint32_t;
using StackId = std::uint32_t;
inline constexpr StackId kEmptyStack = 0;

// Interned stacks. Equal stacks have equal ids, and a caller's id is the lower.
class StackTree {
 public:
  FrameId intern(const Frame& frame);
  StackId push(StackId caller, FrameId frame);

  std::size_t size() const { return nodes_.size(); }
  std::size_t frame_count() const { return frames_.size(); }
  const Frame& frame(FrameId id) const { return *frames_[id]; }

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

  StackTree() = default;
  StackTree(StackTree&&) = default;  // A copy would point into the original.

 private:
  struct Node {
    StackId caller = kEmptyStack;
    FrameId frame = 0;
  };

  std::map<Frame, FrameId> frame_ids_;
  std::vector<const Frame*> frames_;
  std::unordered_map<std::uint64_t, StackId> stack_ids_;
  std::vector<Node> nodes_ = {Node{}};
};

}  // namespace gpuprof::profile
