// What the models and optimizers of one process held, as plain data.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_set>
#include <vector>

#include "daemon/models/module_index.h"
#include "daemon/models/tensors/tensor_reader.h"
#include "proto/capture.pb.h"

namespace gpuprof::owners {

using models::Storage;
using models::Tensor;

// One tensor's hold on a storage.
struct Claim {
  Storage storage;
  std::int64_t offset = 0;
  std::int64_t elements = 0;
  v1::Owners::Role role = v1::Owners::PARAMETER;
  Address module = 0;  // Null if it is in none.

  bool operator==(const Claim&) const = default;
};
using Claims = std::vector<Claim>;

// Where to look for a parameter's gradient.
struct GradientSlot {
  Address parameter = 0;  // Its TensorImpl.
  Address slot = 0;
  std::int64_t elements = 0;
  Address module = 0;

  bool operator==(const GradientSlot&) const = default;
};

// All but the gradients, which come and go within a step.
struct Inventory {
  Nanos time = 0;  // When its reading began.
  models::ModuleIndex modules = {};
  Claims claims = {};
  std::vector<GradientSlot> gradient_slots = {};
  std::vector<Address> optimizers = {};
  bool is_whole = true;  // It was read within the limits.
};

// Of distinct storages.
std::uint64_t bytes_in(const Claims& claims, v1::Owners::Role role);

// Each storage counts once, in the first role that claims it. Modules that have
// views of one share it by their elements. `gone` has the addresses of storages
// that were missing at some time.
v1::Owners to_record(const Inventory& inventory, const Claims& gradients,
                     const std::unordered_set<Address>& gone);

}  // namespace gpuprof::owners
