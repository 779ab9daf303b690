#pragma once

#include <span>
#include <unordered_set>
#include <utility>
#include <vector>

#include "agent/host/malloc_hooks.h"
#include "agent/process/loaded_object.h"

namespace gpuprof::agent::host {

// Points the loaded objects' GOT entries for malloc() and its kin at the hooks.
// It changes only an entry that holds the very function that the hook calls. So
// a library that is bound to another allocator, or hooked by another tool, is
// left alone. No library is kept loaded. It belongs to the agent's thread.
class MallocImports {
 public:
  MallocImports();
  MallocImports(const MallocImports&) = delete;
  MallocImports& operator=(const MallocImports&) = delete;
  ~MallocImports();

  // Hooks what has been loaded, or lazily bound, since the last call.
  void update();

  // Whether the interpreter's own calls of free() reach the hook.
  bool sees_pythons_frees() const { return sees_pythons_frees_; }

  // The fork must have had the ForkGuard.
  void restore_in_child() const;

  // Where PyTorch's libraries with nodes of autograd graphs are.
  std::span<const AddressRange> autograd_libraries() const {
    return autograd_libraries_;
  }

 private:
  struct Patch {
    GotEntry entry;
    const MallocHook* hook;
  };
  // How many objects have ever been loaded and unloaded.
  using LoadCounts = std::pair<std::uint64_t, std::uint64_t>;

  bool is_wanted(const LoadedObject& object, const MallocHook& hook) const;
  void hook_object(const LoadedObject& object);
  bool try_to_hook(const Patch& patch);

  std::span<const MallocHook> hooks_;
  Address interpreter_;
  Address libc_;
  Address loader_;

  LoadCounts counts_;
  std::unordered_set<Address> visited_;  // By their starts.
  std::vector<Patch> hooked_;
  std::vector<Patch> unbound_;
  std::vector<AddressRange> autograd_libraries_;
  bool sees_pythons_frees_ = false;
};

}  // namespace gpuprof::agent::host
