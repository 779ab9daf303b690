#include "daemon/owners/inventory_reader.h"

#include <algorithm>
#include <utility>

#include "daemon/models/name_checker.h"
#include "daemon/models/survey.h"
#include "lib/frameworks/torch/module_names.h"
#include "lib/frameworks/torch/training_state.h"

namespace gpuprof::owners {
namespace {

using cpython::kWord;
using cpython::Shape;

constexpr std::size_t kMaxClaims = 100'000;
constexpr std::size_t kMaxOptimizers = 4096;  // Some jobs have one a parameter.
constexpr std::size_t kMaxInnerValues = 64;   // Of a tensor, or an optimizer.
// Of one parameter's state. L-BFGS keeps lists of tensors there.
constexpr std::size_t kMaxStateValues = 4096;

}  // namespace

bool InventoryReader::has_room() {
  inventory_.is_whole =
      inventory_.is_whole && !(*is_late_)() &&
      inventory_.claims.size() + buffers_.size() < kMaxClaims &&
      modules_.size() < kMaxClaims;
  return inventory_.is_whole;
}

// Python hands a freed tensor's address to the next one.
bool InventoryReader::is_still_there(const Item& item) const {
  return objects_.memory().pointer(item.slot) == item.value;
}

std::vector<InventoryReader::Item> InventoryReader::items_of(
    Address container) const {
  const Shape shape = objects_.shape_of(container);
  const bool is_list = shape == Shape::kList;
  if ((shape != Shape::kDict && !is_list && shape != Shape::kTuple) ||
      objects_.length(container) - 1 >= kMaxClaims) {
    return {};
  }
  if (shape == Shape::kDict) return objects_.dict_items(container);
  const cpython::Layout& layout = objects_.layout();
  const Address first =
      is_list ? objects_.memory().pointer(container + layout.list_items)
              : container + layout.tuple_items;
  const std::vector<Address> values = is_list ? objects_.list_items(container)
                                              : objects_.tuple_items(container);
  std::vector<Item> items(values.size());
  for (std::size_t i = 0; i < items.size(); ++i) {
    items[i] = {0, values[i], first + i * kWord};
  }
  return items;
}

const InventoryReader::Item* InventoryReader::attribute(
    const std::vector<Item>& items, std::string_view name) {
  Address& key = keys_[name];
  const auto known = std::ranges::find(items, key, &Item::key);
  if (key != 0 && known != items.end()) return &*known;
  const Item* found = objects_.find_item(items, name);
  if (found != nullptr) key = found->key;
  return found;
}

// A wrapper, such as a DTensor or a quantized weight, has no bytes of its own.
// They are those of the tensors among its slots and attributes.
void InventoryReader::claim(const Tensor& tensor, v1::Owners::Role role,
                            Address module, Claims& claims) {
  const auto add = [&](const Tensor& plain) {
    if (plain.storage.address == 0) return;
    claims.push_back({plain.storage, plain.fields.storage_offset,
                      plain.fields.elements, role, module});
  };
  add(tensor);
  if (tensor.storage.address != 0 || tensor.object == 0 ||
      tensor.fields.elements == 0) {
    return;
  }
  const cpython::Layout& layout = objects_.layout();
  os::Memory& memory = objects_.memory();
  const Address size =
      memory.pointer(memory.pointer(tensor.object + layout.object_type) +
                     layout.type_basic_size);
  std::vector<Item> inner = objects_.attributes(tensor.object);
  inner.resize(std::min(inner.size(), kMaxInnerValues));
  for (Address at = layout.object_size;
       at < std::min<Address>(size, kMaxInnerValues * kWord); at += kWord) {
    inner.push_back(
        {0, memory.pointer(tensor.object + at), tensor.object + at});
  }
  for (const Item& item : inner) {
    const auto held = tensors_.of_object(item.value);
    if (held && is_still_there(item)) add(*held);
  }
}

void InventoryReader::add_parameter(const Item& item, Address module) {
  if (!has_room() || modules_.contains(item.value)) return;
  const auto tensor = tensors_.of_object(item.value);
  if (!tensor || !is_still_there(item)) return;
  modules_[item.value] = module;
  claim(*tensor, v1::Owners::PARAMETER, module, inventory_.claims);
  if (const Address slot = tensors_.gradient_slot(*tensor)) {
    inventory_.gradient_slots.push_back(
        {tensor->address, slot, tensor->fields.elements, module});
  }
}

void InventoryReader::add_module(Address module, bool is_root) {
  const std::vector<Item> attributes = objects_.attributes(module);
  const auto entries = [&](std::string_view name) {
    const Item* dict = attribute(attributes, name);
    return dict == nullptr ? std::vector<Item>() : items_of(dict->value);
  };
  for (const Item& item : entries(frameworks::kParametersAttribute)) {
    add_parameter(item, module);
  }
  for (const Item& item : entries(frameworks::kBuffersAttribute)) {
    if (!has_room()) return;
    const auto tensor = tensors_.of_object(item.value);
    if (tensor && is_still_there(item)) {
      claim(*tensor, v1::Owners::BUFFER, module, buffers_);
    }
  }
  for (const Item& item : attributes) {
    if (is_root && has_room()) add_if_optimizer(item.value);
  }
}

void InventoryReader::add_if_optimizer(Address object) {
  const auto [known, is_new] = is_optimizer_.try_emplace(
      objects_.memory().pointer(object + objects_.layout().object_type));
  if (is_new) {
    known->second = objects_.is_instance(object, frameworks::kOptimizerClass);
  }
  std::vector<Address>& all = inventory_.optimizers;
  if (known->second && all.size() < kMaxOptimizers &&
      std::ranges::count(all, object) == 0) {
    all.push_back(object);
  }
}

void InventoryReader::add_state(Address container, Address module) {
  std::vector<Item> items = items_of(container);
  for (std::size_t i = 0; i < items.size() && i < kMaxStateValues && has_room();
       ++i) {
    const Item item = items[i];
    if (!tensors_.is_tensor(item.value)) {
      if (items.size() >= kMaxStateValues) continue;
      const std::vector<Item> inner = items_of(item.value);
      items.insert(items.end(), inner.begin(), inner.end());
    } else if (const auto tensor = tensors_.of_object(item.value);
               tensor && is_still_there(item)) {
      claim(*tensor, v1::Owners::OPTIMIZER_STATE, module, inventory_.claims);
    }
  }
}

void InventoryReader::add_optimizer(Address optimizer) {
  // A freed one may still point to what were its attributes. Only with a GIL
  // does an object begin with its reference count.
  if (objects_.layout().object_type == kWord &&
      objects_.memory().pointer(optimizer) == 0) {
    return;
  }
  const std::vector<Item> attributes = objects_.attributes(optimizer);
  // Accelerate, Lightning and ZeRO each wrap the optimizer that has the state.
  for (std::size_t i = 0; i < std::min(attributes.size(), kMaxInnerValues);
       ++i) {
    add_if_optimizer(attributes[i].value);
  }
  // These may be in no module, or FSDP may have taken them out for a while.
  if (const Item* groups =
          attribute(attributes, frameworks::kParameterGroups)) {
    for (const Item& group : items_of(groups->value)) {
      if (!has_room()) return;
      const std::vector<Item> options = items_of(group.value);
      const Item* list =
          objects_.find_item(options, frameworks::kGroupParameters);
      if (list == nullptr) continue;
      for (const Item& item : items_of(list->value)) add_parameter(item, 0);
    }
  }
  if (const Item* state = attribute(attributes, frameworks::kOptimizerState)) {
    for (const Item& item : items_of(state->value)) {
      if (!has_room()) return;
      const auto module = modules_.find(item.key);
      add_state(item.value, module == modules_.end() ? 0 : module->second);
    }
  }
}

Inventory InventoryReader::read(const Inventory& previous,
                                const std::function<bool()>& is_late) {
  constexpr Nanos kSurveySlice = 5 * kMillisecond;
  is_late_ = &is_late;
  inventory_ = {.time = now()};
  modules_.clear();
  is_optimizer_.clear();

  std::vector<Address> roots;
  for (const models::Module& module : previous.modules.modules) {
    if (!module.parent) roots.push_back(module.address);
  }
  models::Survey survey(objects_, runtime_, std::move(roots));
  while (has_room() && !survey.advance(now() + kSurveySlice)) {
  }
  inventory_.modules = survey.index(previous.modules);
  const models::ModuleIndex& index = inventory_.modules;
  for (const models::Module& module : index.modules) {
    if (has_room()) add_module(module.address, module.shown.name.empty());
  }
  for (const Address object : previous.optimizers) add_if_optimizer(object);
  for (const Address object : survey.other_instances()) {
    if (has_room()) add_if_optimizer(object);
  }
  // The list grows meanwhile.
  for (std::size_t i = 0; i < inventory_.optimizers.size() && has_room(); ++i) {
    add_optimizer(inventory_.optimizers[i]);
  }
  Claims& claims = inventory_.claims;
  claims.insert(claims.end(), buffers_.begin(), buffers_.end());
  buffers_.clear();

  // Another module may have taken the address of one that has gone.
  models::NameChecker checker(index);
  for (models::ModuleId id = 0; id < index.modules.size(); ++id) {
    checker.want(id);
  }
  if (!checker.check(objects_)) {
    const auto is_gone = [&](const auto& held) {
      const auto id = index.find(held.module);
      return id && checker.is_gone(*id);
    };
    std::erase_if(claims, is_gone);
    std::erase_if(inventory_.gradient_slots, is_gone);
  }
  return std::exchange(inventory_, {});
}

bool InventoryReader::read_gradient(const GradientSlot& slot, Address pointer,
                                    Claims& claims) {
  const auto gradient = tensors_.at(pointer);
  // FSDP gives a parameter's shard the whole gradient for a moment.
  if (!gradient || gradient->fields.elements != slot.elements) return false;
  const std::size_t count = claims.size();
  claim(*gradient, v1::Owners::GRADIENT, slot.module, claims);
  const auto parameter = tensors_.at(slot.parameter);
  if (parameter && tensors_.gradient_slot(*parameter) == slot.slot &&
      objects_.memory().pointer(slot.slot) == pointer) {
    return true;
  }
  claims.resize(count);
  return false;
}

}  // namespace gpuprof::owners
