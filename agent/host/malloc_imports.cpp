#include "agent/host/malloc_imports.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "agent/process/loaded_objects.h"
#include "lib/frameworks/memory_names.h"
#include "lib/frameworks/names.h"

namespace gpuprof::agent::host {
namespace {

constexpr std::size_t kLongestHookName = 40;

Address address_of_symbol(const char* name) {
  return reinterpret_cast<Address>(::dlsym(RTLD_DEFAULT, name));
}

// An object is listed before the loader has relocated and protected it. This
// call takes the lock that dlopen() holds until then.
void wait_for_loads() {
  Dl_info ignored{};
  ::dladdr(reinterpret_cast<void*>(&wait_for_loads), &ignored);
}

const MallocHook* hook_with(std::span<const MallocHook> hooks,
                            auto MallocHook::*field, auto value) {
  const auto found = std::ranges::find(hooks, value, field);
  return found == hooks.end() ? nullptr : &*found;
}

}  // namespace

MallocImports::MallocImports()
    : hooks_(malloc_hooks()),
      interpreter_(address_of_symbol("PyMem_SetAllocator")),
      libc_(address_of_symbol("gnu_get_libc_version")),
      loader_(::getauxval(AT_BASE)) {}

// It searches anew, since an object may have been unloaded since the last
// update. One that is still being loaded holds none of our hooks.
MallocImports::~MallocImports() {
  for_each_object([this](const dl_phdr_info& info) {
    if (counts_.second == info.dlpi_subs) {
      for (const auto& [entry, hook] : hooked_) {
        if (entry.value() == hook->ours) entry.write(hook->real);
      }
      return false;
    }
    LoadedObject(info).for_each_got_entry([this](const GotEntry& entry,
                                                 const char*, bool) {
      if (auto* hook = hook_with(hooks_, &MallocHook::ours, entry.value())) {
        entry.write(hook->real);
      }
    });
    return true;
  });
}

bool MallocImports::is_wanted(const LoadedObject& object,
                              const MallocHook& hook) const {
  using Role = MallocHook::Role;
  const AddressRange& range = object.range();
  const std::string_view file = object.file_name();
  // What the agent and CUPTI allocate is not the job's.
  if (range.holds(hook.ours) || range.holds(loader_) ||
      file.starts_with(frameworks::kCuptiLibrary)) {
    return false;
  }
  // An allocator makes its own calls under locks that recording needs too.
  // glibc's makes none through its GOT, but others do, and call libc.
  const bool is_allocator = range.holds(hooks_.front().real);
  if (range.holds(libc_)) return is_allocator || hook.role == Role::kFrees;
  if (is_allocator && !range.holds(interpreter_)) return false;
  // These bytes are counted as Python's objects, and as the pool "cpu".
  if (range.holds(interpreter_)) return hook.role != Role::kMaps;
  return !file.starts_with(frameworks::kC10Library) ||
         (hook.role != Role::kAllocatesAligned && hook.role != Role::kMaps);
}

bool MallocImports::try_to_hook(const Patch& patch) {
  const Address value = patch.entry.value();
  if (value != patch.hook->real && value != patch.hook->ours) return false;
  hooked_.push_back(patch);
  if (value == patch.hook->real) patch.entry.write(patch.hook->ours);
  return true;
}

void MallocImports::hook_object(const LoadedObject& object) {
  if (std::ranges::count(frameworks::kAutogradLibraries, object.file_name()) >
      0) {
    autograd_libraries_.push_back(object.range());
  }
  object.for_each_got_entry([&](const GotEntry& entry, const char* name,
                                bool may_be_lazy) {
    const Address value = entry.value();
    // Until its first call, a lazy entry points back into its object.
    const bool is_unbound = may_be_lazy && object.range().holds(value);
    const MallocHook* hook = hook_with(hooks_, &MallocHook::real, value);
    if (hook == nullptr) hook = hook_with(hooks_, &MallocHook::ours, value);
    if (hook == nullptr && is_unbound) {
      hook =
          hook_with(hooks_, &MallocHook::name,
                    std::string_view(name, ::strnlen(name, kLongestHookName)));
    }
    if (hook == nullptr || !is_wanted(object, *hook)) return;
    if (!try_to_hook({entry, hook})) {
      unbound_.push_back({entry, hook});
    } else if (hook->name == "free" && object.range().holds(interpreter_)) {
      sees_pythons_frees_ = true;
    }
  });
}

void MallocImports::update() {
  if (hooks_.empty()) return;
  LoadCounts counts;
  for_each_object([&](const dl_phdr_info& info) {
    counts = {info.dlpi_adds, info.dlpi_subs};
    if (counts.second == counts_.second) {
      std::erase_if(unbound_,
                    [this](const Patch& patch) { return try_to_hook(patch); });
    }
    return false;
  });
  if (counts == counts_) return;

  wait_for_loads();
  for_each_object([&](const dl_phdr_info& info) {
    // Another load has begun, so leave it all to the next update.
    if (counts != LoadCounts(info.dlpi_adds, info.dlpi_subs)) return false;
    if (std::exchange(counts_, counts).second != counts.second) {
      visited_.clear();
      hooked_.clear();
      unbound_.clear();
      autograd_libraries_.clear();
    }
    const LoadedObject object(info);
    if (visited_.insert(object.range().start).second) hook_object(object);
    return true;
  });
}

// The loader's lock may belong to a thread that is gone, so a read that can
// fail tells whether an object is still there.
void MallocImports::restore_in_child() const {
  const int memory = ::open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
  if (memory < 0) return;
  for (const auto& [entry, hook] : hooked_) {
    Address value = 0;
    if (::pread(memory, &value, sizeof value,
                static_cast<off_t>(entry.address)) > 0 &&
        value == hook->ours) {
      entry.write(hook->real);
    }
  }
  ::close(memory);
}

}  // namespace gpuprof::agent::host
