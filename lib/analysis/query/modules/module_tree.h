// The torch.nn.Modules of a tree of stacks, and which of them each stack is of.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "lib/analysis/query/model.h"

namespace gpuprof::analysis {

enum class Pass : std::uint8_t {
  kForward,
  kBackward,   // Tied to the forward call that it is the backward of.
  kRecompute,  // Activation checkpointing runs the forward call again.
  kNone,       // As for the bytes of parameters, or outside all modules.
};

struct ModuleTreeOptions {
  bool folds_layers = false;  // Into one node, such as "layers.*".
  bool ties_backward = true;  // If not, as though there had been no agent.
};

// A module's parent is the one whose name its own begins with, whether or not
// that was called. One without a name is beneath the module that called it.
class ModuleTree {
 public:
  using NodeId = std::uint32_t;
  // These two stand for all that is in no module.
  static constexpr NodeId kNoModule = 0;
  static constexpr NodeId kUntiedBackward = 1;

  struct Node {
    // A kModule with the whole name, or a marker. A root has its model's name.
    Frame frame;
    NodeId parent = kNoModule;  // Which has the lower id.
    std::uint32_t depth = 0;
    bool is_index = false;  // Its name ends in a number that could be folded.
  };

  // What is charged with a stack.
  struct Place {
    NodeId innermost = kNoModule;
    std::vector<NodeId> nodes = {kNoModule};  // That and all around it, once.
    Pass pass = Pass::kNone;
  };

  // The stacks must be those of a view with modules.
  explicit ModuleTree(const StackTree& stacks, ModuleTreeOptions options = {});

  const std::vector<Node>& nodes() const { return nodes_; }
  bool has_modules() const { return nodes_.size() > kUntiedBackward + 1; }
  std::size_t model_count() const { return roots_.size(); }

  std::size_t place_count() const { return states_.size(); }
  std::uint32_t place_id(StackId stack) const { return by_stack_[stack]; }
  const Place& place(std::uint32_t id) const { return states_[id].place; }
  const Place& place_of(StackId stack) const { return place(place_id(stack)); }

 private:
  enum class Step : std::uint8_t;
  struct State {
    Place place = {};
    // The state in which the innermost checkpoint() was called.
    std::uint32_t checkpoint = 0;
    bool is_tied = false;
    bool in_backward = false;  // What is called now is called again.
    bool is_held = false;      // These modules own bytes, and were not called.
  };

  static Step step_of(const Frame& frame);
  State next(std::uint32_t from, Step step, const Frame& frame);
  void enter(const Frame& frame, State& state);
  NodeId named(const Frame& frame);
  NodeId traced(const Frame& frame, NodeId caller);
  NodeId child(NodeId parent, std::string_view key,
               std::string_view class_name);

  ModuleTreeOptions options_;
  std::vector<Node> nodes_;
  std::map<std::string, NodeId, std::less<>> roots_;  // By model.
  std::map<std::string, NodeId, std::less<>> traced_;
  std::map<std::tuple<NodeId, std::string, std::string>, NodeId> children_;
  std::vector<std::string_view> parent_classes_;  // Sorted. Until it is built.
  std::vector<State> states_;
  std::vector<std::uint32_t> by_stack_;
};

// Also for a module's event in a trace of PyTorch.
bool is_call_of_module(const Frame& frame);
bool has_modules(const StackTree& stacks);

// For telling whether two stacks are in the same code. Innermost first.
std::vector<FrameId> frames_without_modules(const StackTree& stacks,
                                            StackId stack);

}  // namespace gpuprof::analysis
