#include "daemon/models/module_graph.h"

#include <algorithm>
#include <array>
#include <utility>

#include "lib/base/text.h"
#include "lib/frameworks/torch/module_names.h"

namespace gpuprof::models {
namespace {

using Item = cpython::Objects::Item;

constexpr std::size_t kMaxModules = 50'000;
constexpr std::size_t kMaxQueuedEdges = 4 * kMaxModules;
constexpr std::size_t kMaxKeyBytes = 256;

}  // namespace

const Item* ModuleGraph::find(const std::vector<Item>& attributes,
                              std::string_view name, Address& known_key) const {
  const auto known = std::ranges::find(attributes, known_key, &Item::key);
  if (known != attributes.end()) return &*known;
  const Item* found = objects_.find_item(attributes, name);
  if (found != nullptr) known_key = found->key;
  return found;
}

// A module is known by its attributes. Its type would not tell, since Module
// need not be its primary base.
ModuleNode* ModuleGraph::add(Address object) {
  if (const auto known = by_address_.find(object); known != by_address_.end()) {
    return &nodes_[known->second];
  }
  if (nodes_.size() == kMaxModules) return nullptr;
  const cpython::Layout& layout = objects_.layout();
  os::Memory& memory = objects_.memory();

  ModuleNode node{.address = object};
  const Address type = memory.pointer(object + layout.object_type);
  const std::vector<Item> attributes =
      objects_.attributes(object, &node.own.path);
  const Item* submodules =
      find(attributes, frameworks::kSubmodulesAttribute, submodules_key_);
  if (submodules == nullptr) return nullptr;
  const Item* parameters =
      find(attributes, frameworks::kParametersAttribute, parameters_key_);
  if (parameters == nullptr) return nullptr;

  node.type = cpython::copy_of(object + layout.object_type, type);
  node.own.submodules = submodules->value;
  node.own.path.push_back(
      cpython::copy_of(submodules->slot, submodules->value));
  node.class_name = node.type_name = valid_utf8(objects_.name_of_type(type));
  if (node.type_name.starts_with(frameworks::kShardedPrefix) &&
      objects_.is_instance(object, frameworks::kShardedClass)) {
    node.class_name.erase(0, frameworks::kShardedPrefix.size());
  }
  // TorchScript's modules keep both in C++.
  node.has_parameters =
      objects_.shape_of(parameters->value) != cpython::Shape::kDict ||
      objects_.length(parameters->value) > 0;
  if (objects_.length(submodules->value) > 0 &&
      objects_.shape_of(submodules->value) == cpython::Shape::kDict) {
    for (const Item& item :
         objects_.dict_items(submodules->value, &node.own.fixed)) {
      if (edges_.size() == kMaxQueuedEdges) break;
      edges_.push_back({nodes_.size(), item});
    }
  }
  by_address_[object] = nodes_.size();
  return &nodes_.emplace_back(std::move(node));
}

bool ModuleGraph::wraps(const ModuleNode& parent, std::string_view key) const {
  return std::ranges::any_of(
      frameworks::kModuleWrappers, [&](const frameworks::ModuleWrapper& known) {
        return known.key == key &&
               (known.class_name.empty() ||
                objects_.is_instance(parent.address, known.class_name));
      });
}

bool ModuleGraph::step() {
  if (edges_.empty()) return false;
  const Edge edge = edges_.front();
  edges_.pop_front();
  auto key = objects_.string(edge.item.key);
  if (!key || key->utf8.empty() || key->utf8.size() > kMaxKeyBytes ||
      add(edge.item.value) == nullptr) {
    return true;
  }
  ModuleNode& parent = nodes_[edge.parent];
  if (!parent.wrapped && wraps(parent, key->utf8)) {
    parent.wrapped = parent.children.size();
  }
  // In a dict with keys of its own, each lies just before its value.
  parent.children.push_back(
      {std::move(key->utf8),
       by_address_[edge.item.value],
       {cpython::copy_of(edge.item.slot - cpython::kWord,
                         std::array{edge.item.key, edge.item.value}),
        std::move(key->source)}});
  return true;
}

}  // namespace gpuprof::models
