// The torch.nn.Modules of one process, as a Survey found them. An index never
// changes, so any thread may hold it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "lib/cpython/objects.h"
#include "lib/os/clock.h"

namespace gpuprof::models {

using ModuleId = std::uint32_t;  // A position in ModuleIndex::modules.

// What a capture says about a module: the fields of its v1::Frame. A wrapper,
// as of DDP or torch.compile, has the name of the module that it wraps.
struct ModuleName {
  std::string name = {};  // As in named_modules(). Empty for a model's root.
  std::string class_name = {};
  std::string model = {};  // Empty if it is in no model, and so has no name.
  std::string outer_classes = {};

  bool operator==(const ModuleName&) const = default;
};

// What must still be in the target's memory for a module to have its name,
// given that its parent has. See NameChecker.
struct Evidence {
  cpython::Trail fixed = {};
  // For a root or a parent: the way from the object to its dict of submodules.
  // That may move when the object gets another attribute.
  cpython::Trail path = {};
  Address submodules = 0;
};

struct Module {
  Address address = 0;
  ModuleName shown = {};
  std::string type_name = {};  // Its own, even if it is a wrapper.
  std::optional<ModuleId> parent = {};
  Nanos since = 0;  // Nothing is known of this address before then.
  bool address_was_reused = false;
  Evidence evidence = {};
};

struct ModuleIndex {
  std::vector<Module> modules;  // Each once, and after its parent.
  std::unordered_map<Address, ModuleId> by_address;

  std::optional<ModuleId> find(Address address) const {
    const auto found = by_address.find(address);
    if (found == by_address.end()) return std::nullopt;
    return found->second;
  }
};

}  // namespace gpuprof::models
