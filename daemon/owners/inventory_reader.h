#pragma once

#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "daemon/models/tensors/tensor_reader.h"
#include "daemon/owners/inventory.h"
#include "lib/cpython/runtime.h"

namespace gpuprof::owners {

// Finds the tensors of a process's models and optimizers. It stops no thread,
// and belongs to one of ours. What it has read counts only if the process's
// ProgramImage is current afterwards.
class InventoryReader {
 public:
  // The first two arguments must outlive it.
  InventoryReader(const cpython::Objects& objects,
                  const cpython::Runtime& runtime,
                  frameworks::TensorLayout layout)
      : objects_(objects), runtime_(runtime), tensors_(objects, layout) {}

  // It looks again at the models and optimizers that `previous` has, since the
  // variables that led to them may be gone. It gives up once `is_late` says so.
  Inventory read(const Inventory& previous,
                 const std::function<bool()>& is_late);

  // The gradient that `pointer`, from the slot, leads to. Gives false if that
  // has changed meanwhile.
  [[nodiscard]] bool read_gradient(const GradientSlot& slot, Address pointer,
                                   Claims& claims);

  bool is_layout_unknown() const { return tensors_.is_layout_unknown(); }

 private:
  using Item = cpython::Objects::Item;

  bool has_room();
  bool is_still_there(const Item& item) const;
  std::vector<Item> items_of(Address container) const;
  const Item* attribute(const std::vector<Item>& items, std::string_view name);
  void claim(const Tensor& tensor, v1::Owners::Role role, Address module,
             Claims& claims);
  void add_parameter(const Item& item, Address module);
  void add_module(Address module, bool is_root);
  void add_if_optimizer(Address object);
  void add_optimizer(Address optimizer);
  void add_state(Address container, Address module);

  const cpython::Objects& objects_;
  const cpython::Runtime& runtime_;
  models::TensorReader tensors_;
  // Python interns the names of attributes, so most objects share these keys.
  std::unordered_map<std::string_view, Address> keys_;

  // Of the current reading.
  const std::function<bool()>* is_late_ = nullptr;
  Inventory inventory_;
  Claims buffers_;
  std::unordered_map<Address, Address> modules_;    // By parameter's object.
  std::unordered_map<Address, bool> is_optimizer_;  // By type.
};

}  // namespace gpuprof::owners
