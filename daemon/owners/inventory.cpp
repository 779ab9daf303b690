#include "daemon/owners/inventory.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "lib/base/text.h"

namespace gpuprof::owners {
namespace {

// Past this, what a module holds goes to the nearest that has an entry.
constexpr std::size_t kMaxModuleTextBytes = 4 << 20;

// Gives the modules that hold something, and their parents, entries in a
// record.
class ModuleEntries {
 public:
  ModuleEntries(const models::ModuleIndex& index, v1::Owners& record)
      : index_(index), record_(record) {}

  std::uint32_t of(Address module) {
    std::vector<models::ModuleId> missing;
    std::optional<models::ModuleId> id = index_.find(module);
    for (; id && !entries_.contains(*id); id = index_.modules[*id].parent) {
      missing.push_back(*id);
    }
    std::uint32_t entry = id ? entries_[*id] : 0;
    for (; !missing.empty(); missing.pop_back()) {
      entry = entries_[missing.back()] =
          add(index_.modules[missing.back()], entry);
    }
    return entry;
  }

 private:
  std::uint32_t add(const models::Module& module, std::uint32_t parent) {
    const models::ModuleName& shown = module.shown;
    // A wrapper has the name of what it wraps.
    if (text_bytes_ > kMaxModuleTextBytes ||
        (module.parent && index_.modules[*module.parent].shown == shown)) {
      return parent;
    }
    v1::Owners::Module& entry = *record_.add_modules();
    entry.set_parent(parent);
    entry.set_name(valid_utf8(shown.name));
    entry.set_class_name(valid_utf8(shown.class_name));
    entry.set_model(valid_utf8(shown.model));
    entry.set_outer_classes(valid_utf8(shown.outer_classes));
    text_bytes_ += entry.ByteSizeLong();
    return record_.modules_size();
  }

  const models::ModuleIndex& index_;
  v1::Owners& record_;
  std::map<models::ModuleId, std::uint32_t> entries_;
  std::size_t text_bytes_ = 0;
};

// By module entry. Of equal views, as with tied weights, the first counts.
std::map<std::uint32_t, std::uint64_t> shares_of(
    const std::vector<const Claim*>& claims, ModuleEntries& modules) {
  const Claim& first = *claims.front();
  std::set<std::pair<std::int64_t, std::int64_t>> views;
  std::map<std::uint32_t, long double> elements;
  long double all_elements = 0;
  for (const Claim* claim : claims) {
    if (claim->role != first.role ||
        !views.emplace(claim->offset, claim->elements).second) {
      continue;
    }
    elements[modules.of(claim->module)] += claim->elements;
    all_elements += claim->elements;
  }
  std::map<std::uint32_t, std::uint64_t> shares;
  std::uint64_t left = first.storage.size;
  for (const auto& [module, count] : elements) {
    const auto share = static_cast<std::uint64_t>(first.storage.size * count /
                                                  std::max(all_elements, 1.0L));
    left -= shares[module] = std::min(share, left);
  }
  shares.begin()->second += left;
  return shares;
}

}  // namespace

std::uint64_t bytes_in(const Claims& claims, v1::Owners::Role role) {
  std::unordered_set<Address> seen;
  std::uint64_t bytes = 0;
  for (const Claim& claim : claims) {
    if (claim.role == role && seen.insert(claim.storage.address).second) {
      bytes += claim.storage.size;
    }
  }
  return bytes;
}

v1::Owners to_record(const Inventory& inventory, const Claims& gradients,
                     const std::unordered_set<Address>& gone) {
  std::map<Address, std::vector<const Claim*>> by_storage;
  // Gradients last: they were read at another time, and may be gone.
  for (const Claims* claims : {&inventory.claims, &gradients}) {
    for (const Claim& claim : *claims) {
      by_storage[claim.storage.address].push_back(&claim);
    }
  }
  v1::Owners record;
  ModuleEntries modules(inventory.modules, record);
  for (const auto& [address, claims] : by_storage) {
    for (const auto& [module, size] : shares_of(claims, modules)) {
      v1::Owners::Storage& storage = *record.add_storages();
      storage.set_address(address);
      storage.set_size(size);
      storage.set_device(claims.front()->storage.device);
      storage.set_role(claims.front()->role);
      storage.set_module(module);
      storage.set_transient(gone.contains(address));
    }
  }
  return record;
}

}  // namespace gpuprof::owners
