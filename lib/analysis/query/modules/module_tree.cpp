#include "lib/analysis/query/modules/module_tree.h"

#include <algorithm>
#include <unordered_map>

#include "lib/base/text.h"
#include "lib/capture/markers.h"
#include "lib/frameworks/torch/module_names.h"

namespace gpuprof::analysis {
namespace {

// What lies deeper is charged to the module at this depth.
constexpr std::uint32_t kMaxModuleDepth = 64;
constexpr std::size_t kMaxNodesOfPlace = 256;

bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == text.npos;
}

bool is_nameless(const Frame& module) {
  return module.model.empty() && module.name.starts_with('[');
}

}  // namespace

enum class ModuleTree::Step : std::uint8_t {
  kNothing,
  kModule,
  kBackward,
  kBackwardOf,
  kCapturedAt,
  kCheckpoint,
  kRecompute,
  kUnattributed,
  kWorker,
};

bool is_call_of_module(const Frame& frame) {
  return frame.kind == Frame::Kind::kModule ||
         (frame.kind == Frame::Kind::kRange &&
          frame.name.starts_with(frameworks::kTracedModulePrefix));
}

bool has_modules(const StackTree& stacks) {
  for (FrameId id = 0; id < stacks.frame_count(); ++id) {
    if (is_call_of_module(stacks.frame(id))) return true;
  }
  return false;
}

std::vector<FrameId> frames_without_modules(const StackTree& stacks,
                                            StackId stack) {
  std::vector<FrameId> frames;
  for (; stack != kEmptyStack; stack = stacks.caller(stack)) {
    if (stacks.top(stack).kind != Frame::Kind::kModule) {
      frames.push_back(stacks.top_id(stack));
    }
  }
  return frames;
}

ModuleTree::Step ModuleTree::step_of(const Frame& frame) {
  if (is_call_of_module(frame)) return Step::kModule;
  if (frame.is_marker(capture::kBackwardOf)) return Step::kBackwardOf;
  if (frame.is_marker(capture::kCapturedAt)) return Step::kCapturedAt;
  if (frame.is_marker(capture::kUnattributed)) return Step::kUnattributed;
  if (frame.traits.starts.phase == frameworks::Phase::kBackward) {
    return Step::kBackward;
  }
  if (frame.traits.begins_child()) return Step::kWorker;
  if (frameworks::kCheckpointCall.is(frame.file, frame.name)) {
    return Step::kCheckpoint;
  }
  const bool recomputes = std::ranges::any_of(
      frameworks::kRecomputations,
      [&](const auto& known) { return known.is(frame.file, frame.name); });
  return recomputes ? Step::kRecompute : Step::kNothing;
}

ModuleTree::ModuleTree(const StackTree& stacks, ModuleTreeOptions options)
    : options_(options),
      nodes_{{{.name = "[no module]"}}, {{.name = "[backward, not tied]"}}},
      states_(1),
      by_stack_(stacks.size()) {
  std::vector<Step> steps(stacks.frame_count());
  for (FrameId id = 0; id < steps.size(); ++id) {
    steps[id] = step_of(stacks.frame(id));
    for (const auto name : split(stacks.frame(id).outer_classes, "/")) {
      parent_classes_.push_back(name);
    }
  }
  std::ranges::sort(parent_classes_);

  std::unordered_map<std::uint64_t, std::uint32_t> successors;
  for (StackId id = 1; id < stacks.size(); ++id) {
    const std::uint32_t outer = by_stack_[id] = by_stack_[stacks.caller(id)];
    const FrameId top = stacks.top_id(id);
    if (steps[top] == Step::kNothing) continue;
    // Only a module's frame matters in itself.
    const std::uint32_t what = steps[top] == Step::kModule
                                   ? top
                                   : ~static_cast<std::uint32_t>(steps[top]);
    const auto [entry, added] = successors.try_emplace(
        std::uint64_t{outer} << 32 | what, states_.size());
    if (added) states_.push_back(next(outer, steps[top], stacks.frame(top)));
    by_stack_[id] = entry->second;
  }
  parent_classes_ = {};
}

ModuleTree::State ModuleTree::next(std::uint32_t from, Step step,
                                   const Frame& frame) {
  State state = states_[from];
  Place& place = state.place;
  // The node that asks for a recomputation is not of the module that it runs.
  const auto begin_recomputation = [&] {
    place = states_[state.checkpoint].place;
    place.pass = Pass::kRecompute;
    state.in_backward = false;
  };
  const auto untie = [&] {
    place = {kUntiedBackward, {kUntiedBackward}, Pass::kNone};
  };
  switch (step) {
    case Step::kNothing:
      break;
    case Step::kModule:
      // A compiled backward pass may be a module too, but is in no model.
      if (state.in_backward && is_nameless(frame)) break;
      if (state.in_backward) begin_recomputation();
      enter(frame, state);
      break;
    case Step::kBackward:
      state.in_backward = true;
      if (state.is_tied && options_.ties_backward) {
        place.pass = Pass::kBackward;
      } else if (place.innermost == kNoModule || place.pass != Pass::kForward) {
        // Otherwise a module takes gradients as part of its own forward call.
        untie();
      }
      break;
    case Step::kBackwardOf:
      state = {.place = {.pass = Pass::kBackward}, .is_tied = true};
      if (!options_.ties_backward) untie();
      break;
    case Step::kCapturedAt:
      state.in_backward = false;  // What follows is another stack.
      break;
    case Step::kCheckpoint:
      if (!state.is_tied || options_.ties_backward) state.checkpoint = from;
      break;
    case Step::kRecompute:
      begin_recomputation();
      break;
    case Step::kUnattributed:
      state = {.is_held = true};
      break;
    case Step::kWorker:
      state = {};
      break;
  }
  return state;
}

void ModuleTree::enter(const Frame& frame, State& state) {
  Place& place = state.place;
  if (place.innermost == kUntiedBackward) return;
  if (place.innermost == kNoModule) place.nodes.clear();
  if (place.pass == Pass::kNone && !state.is_held) place.pass = Pass::kForward;
  if (place.nodes.size() >= kMaxNodesOfPlace) return;

  if (frame.kind != Frame::Kind::kModule) {
    place.innermost = traced(frame, place.innermost);
  } else if (is_nameless(frame)) {
    place.innermost = child(place.innermost, frame.name, frame.qualified_name);
  } else {
    place.innermost = named(frame);
  }
  for (NodeId id = place.innermost;
       id != kNoModule && std::ranges::count(place.nodes, id) == 0;
       id = nodes_[id].parent) {
    place.nodes.push_back(id);
  }
}

ModuleTree::NodeId ModuleTree::child(NodeId parent, std::string_view key,
                                     std::string_view class_name) {
  if (nodes_[parent].depth == kMaxModuleDepth) return parent;
  const auto [entry, added] = children_.try_emplace(
      {parent, std::string(key), std::string(class_name)}, nodes_.size());
  if (!added) return entry->second;

  Node node{.frame = {.kind = Frame::Kind::kModule,
                      .name = std::string(key),
                      .qualified_name = std::string(class_name)},
            .parent = parent};
  if (parent != kNoModule) {
    const Node& outer = nodes_[parent];
    node.depth = outer.depth + 1;
    node.frame.model = outer.frame.model;
    if (outer.depth > 0 || outer.frame.model.empty()) {
      node.frame.name.insert(0, outer.frame.name + ".");
    }
  }
  nodes_.push_back(std::move(node));
  return entry->second;
}

ModuleTree::NodeId ModuleTree::named(const Frame& frame) {
  const bool is_root = frame.outer_classes.empty() && frame.name == frame.model;
  const std::vector<std::string_view> keys =
      split(is_root ? std::string_view() : frame.name, ".");
  // From the root to the module. A key with a dot in it leaves them unknown.
  std::vector<std::string_view> classes = split(frame.outer_classes, "/");
  if (classes.size() != keys.size()) classes.assign(keys.size(), {});
  classes.emplace_back(frame.qualified_name);

  NodeId id = kNoModule;
  if (!frame.model.empty()) {
    const auto [root, added] = roots_.try_emplace(frame.model, nodes_.size());
    if (added) {
      nodes_.push_back({{.kind = Frame::Kind::kModule,
                         .name = frame.model,
                         .qualified_name = std::string(classes.front()),
                         .model = frame.model}});
    }
    id = root->second;
  }
  for (std::size_t i = 0; i < keys.size(); ++i) {
    // The first and third layer of a Sequential play different parts, unless
    // they are whole blocks.
    const bool is_index =
        is_number(keys[i]) &&
        (classes[i] == frameworks::kModuleListClass ||
         std::ranges::binary_search(parent_classes_, classes[i + 1]));
    id = child(id, is_index && options_.folds_layers ? "*" : keys[i],
               classes[i + 1]);
    nodes_[id].is_index = is_index;
  }
  return id;
}

// A trace has no names, but it numbers the instances of each class.
ModuleTree::NodeId ModuleTree::traced(const Frame& frame, NodeId caller) {
  std::string name = frame.name.substr(frameworks::kTracedModulePrefix.size());
  const std::size_t cut = name.rfind('_');
  const bool is_numbered = cut != name.npos && is_number(name.substr(cut + 1));
  const std::string class_name = is_numbered ? name.substr(0, cut) : "";
  const bool folds = is_numbered && options_.folds_layers;
  if (folds) name = class_name + "_*";
  // An instance is one node, even if it is recomputed beneath another caller.
  if (const auto known = traced_.find(name); known != traced_.end() && !folds) {
    return known->second;
  }
  const NodeId id = child(caller, name, class_name);
  if (id == caller) return id;
  nodes_[id].frame.name = name;
  nodes_[id].is_index = is_numbered;
  return traced_[name] = id;
}

}  // namespace gpuprof::analysis
