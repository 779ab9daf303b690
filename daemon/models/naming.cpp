#include "daemon/models/naming.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace gpuprof::models {
namespace {

constexpr int kMaxNesting = 64;
constexpr std::size_t kMaxModels = 256;
constexpr std::size_t kMaxNameBytes = 1024;

void append(cpython::Trail& to, const cpython::Trail& from) {
  to.insert(to.end(), from.begin(), from.end());
}

class Namer {
 public:
  Namer(std::span<const ModuleNode> nodes, const ModuleIndex& previous)
      : nodes_(nodes), previous_(previous) {}

  ModuleIndex run() && {
    for (const ModuleNode* root : roots()) add_root(*root);
    label_models();
    return std::move(index_);
  }

 private:
  struct Model {
    const ModuleNode* root;
    std::string label = {};
  };

  const ModuleNode& core_of(const ModuleNode& node) const;
  std::vector<const ModuleNode*> roots() const;
  bool is_named(const ModuleNode& node) const {
    return index_.by_address.contains(node.address);
  }
  void add_root(const ModuleNode& root);
  void add(const ModuleNode& node, Module module, std::size_t model, int depth);
  void label_models();

  std::span<const ModuleNode> nodes_;
  const ModuleIndex& previous_;
  ModuleIndex index_;
  std::vector<Model> models_;
  std::vector<std::size_t> model_of_;  // By ModuleId.
};

// What is left once all wrappers are taken off.
const ModuleNode& Namer::core_of(const ModuleNode& node) const {
  const ModuleNode* core = &node;
  for (int i = 0; i < kMaxNesting && core->wrapped; ++i) {
    core = &nodes_[core->children[*core->wrapped].node];
  }
  return *core;
}

// The largest first, so that a model keeps the layers that it lends to another.
std::vector<const ModuleNode*> Namer::roots() const {
  std::vector<bool> is_held(nodes_.size());
  for (const ModuleNode& node : nodes_) {
    for (const ModuleNode::Child& child : node.children) {
      is_held[child.node] = true;
    }
  }
  std::vector<std::pair<std::size_t, const ModuleNode*>> sized;
  std::vector<const ModuleNode*> reached_from(nodes_.size());
  const auto add_candidate = [&](std::size_t root) {
    if (sized.size() == kMaxModels) return;
    std::vector<std::size_t> reached = {root};
    reached_from[root] = &nodes_[root];
    for (std::size_t i = 0; i < reached.size(); ++i) {
      for (const ModuleNode::Child& child : nodes_[reached[i]].children) {
        if (std::exchange(reached_from[child.node], &nodes_[root]) !=
            &nodes_[root]) {
          reached.push_back(child.node);
        }
      }
    }
    sized.emplace_back(reached.size(), &nodes_[root]);
  };
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    if (!is_held[i]) add_candidate(i);
  }
  // A submodule may hold its own model. The one that was met first is the root.
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    if (reached_from[i] == nullptr) add_candidate(i);
  }
  std::ranges::stable_sort(sized, std::greater(),
                           [](const auto& entry) { return entry.first; });
  std::vector<const ModuleNode*> roots;
  roots.reserve(sized.size());
  for (const auto& [size, root] : sized) roots.push_back(root);
  return roots;
}

void Namer::add_root(const ModuleNode& root) {
  if (is_named(root)) return;
  const ModuleNode& core = core_of(root);
  // A second wrapper of a module that has its name already.
  if (const auto id = index_.find(core.address)) {
    Module alias{.shown = index_.modules[*id].shown, .parent = id};
    alias.evidence = root.own;
    append(alias.evidence.fixed, root.children[*root.wrapped].evidence);
    return add(root, std::move(alias), model_of_[*id], 0);
  }
  // A slice of a Sequential has nothing of its own.
  if (!core.has_parameters &&
      std::ranges::all_of(core.children, [&](const ModuleNode::Child& child) {
        return is_named(nodes_[child.node]);
      })) {
    return;
  }
  models_.push_back({&root});
  add(root, {.evidence = root.own}, models_.size() - 1, 0);
}

// `module` has all that follows from its parent.
void Namer::add(const ModuleNode& node, Module module, std::size_t model,
                int depth) {
  module.address = node.address;
  module.type_name = node.type_name;
  module.shown.class_name = core_of(node).class_name;
  module.evidence.fixed.push_back(node.type);
  const ModuleName shown = module.shown;
  const auto id = static_cast<ModuleId>(index_.modules.size());
  index_.by_address[node.address] = id;
  index_.modules.push_back(std::move(module));
  model_of_.push_back(model);
  if (depth == kMaxNesting || shown.name.size() > kMaxNameBytes) return;

  for (std::size_t i = 0; i < node.children.size(); ++i) {
    const ModuleNode::Child& child = node.children[i];
    const ModuleNode& held = nodes_[child.node];
    if (is_named(held)) continue;
    Module inner{.shown = shown, .parent = id};
    if (node.wrapped != i) {
      const bool is_root = shown.name.empty();
      inner.shown.name += (is_root ? "" : ".") + child.key;
      inner.shown.outer_classes += (is_root ? "" : "/") + shown.class_name;
    }
    if (!held.children.empty()) inner.evidence = held.own;
    append(inner.evidence.fixed, child.evidence);
    add(held, std::move(inner), model, depth + 1);
  }
}

void Namer::label_models() {
  std::set<std::string> taken;
  std::map<std::string, int> by_class;
  for (Model& model : models_) {
    const ModuleNode& core = core_of(*model.root);
    ++by_class[core.class_name];
    const auto id = previous_.find(core.address);
    if (!id) continue;
    const ModuleName& before = previous_.modules[*id].shown;
    if (before.name.empty() && before.class_name == core.class_name &&
        taken.insert(before.model).second) {
      model.label = before.model;
    }
  }
  for (Model& model : models_) {
    if (!model.label.empty()) continue;
    const ModuleNode& core = core_of(*model.root);
    const std::string& variable =
        core.variable.empty() ? model.root->variable : core.variable;
    model.label = by_class[core.class_name] > 1 && !variable.empty()
                      ? variable
                      : core.class_name;
    for (int number = 2; !taken.insert(model.label).second; ++number) {
      model.label = core.class_name + "#" + std::to_string(number);
    }
  }
  for (std::size_t id = 0; id < index_.modules.size(); ++id) {
    index_.modules[id].shown.model = models_[model_of_[id]].label;
  }
}

}  // namespace

ModuleIndex name_modules(std::span<const ModuleNode> nodes,
                         const ModuleIndex& previous) {
  return Namer(nodes, previous).run();
}

}  // namespace gpuprof::models
