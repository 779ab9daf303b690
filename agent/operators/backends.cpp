#include "agent/operators/backends.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <span>
#include <string>
#include <utility>

#include "agent/process/loaded_object.h"
#include "agent/process/loaded_objects.h"
#include "agent/process/own_memory.h"
#include "agent/process/published.h"

namespace gpuprof::agent::operators::backends {
namespace {

namespace c10d = frameworks::c10d;

constexpr std::size_t kMethods = c10d::kBackendMethods.size();
constexpr std::size_t kSlotsToSearch = 160;
constexpr std::size_t kMaxClasses = 8;

// Where each method is in a backend's vtable. Zero, the destructor's: unknown.
struct Slots {
  std::array<std::size_t, kMethods> methods = {};
  std::size_t sequence = 0;
};

// An entry is never taken back, since a hook may run after its removal. They
// are written under the ForkGuard.
struct BackendClass {
  std::atomic<const Address*> vtable = nullptr;
  std::atomic<bool> is_hooked = false;
  bool is_nccl = false;
  std::array<Address, kMethods> originals = {};
};

constinit Slots slots;  // Set once, before the first listener.
constinit std::array<BackendClass, kMaxClasses> classes;
std::atomic<Listener> current_listener = nullptr;

const Address* vtable_of(const void* backend) {
  return *static_cast<const Address* const*>(backend);
}

// With a null `vtable`, the first free entry.
BackendClass* class_with(const Address* vtable) {
  for (BackendClass& known : classes) {
    if (known.vtable.load(std::memory_order_acquire) == vtable) return &known;
  }
  return nullptr;
}

// Every parameter is a reference or an integer, and so passes as a word.
template <std::size_t kMethod, typename... Words>
IntrusivePointer call_method(void* backend, Address first, Address second,
                             Words... rest) {
  const c10d::BackendMethod& method = c10d::kBackendMethods[kMethod];
  if (const Listener listener =
          published(current_listener).load(std::memory_order_acquire)) {
    listener(method, method.input == 0 ? first : second,
             static_cast<int>(second));
  }
  using Method = IntrusivePointer(void*, Address, Address, Words...);
  return pointer_to<Method>(class_with(vtable_of(backend))->originals[kMethod])(
      backend, first, second, rest...);
}

// A fifth parameter is on the stack, and so is passed on only where there is
// one.
template <std::size_t... kMethod>
std::array<Address, kMethods> hooks_of(
    std::index_sequence<kMethod...> /*all*/) {
  return {(c10d::kBackendMethods[kMethod].has_five_parameters
               ? reinterpret_cast<Address>(
                     &call_method<kMethod, Address, Address, Address>)
               : reinterpret_cast<Address>(
                     &call_method<kMethod, Address, Address>))...};
}

void write_slots(const LoadedObject& object, const Address* vtable,
                 const std::array<Address, kMethods>& functions) {
  for (std::size_t i = 0; i < kMethods; ++i) {
    if (slots.methods[i] == 0) continue;
    if (const auto entry = object.entry_at(
            reinterpret_cast<Address>(vtable + slots.methods[i]))) {
      entry->write(functions[i]);
    }
  }
}

// Calls `visit(const LoadedObject&)` under the ForkGuard.
template <typename Visit>
void with_object_of(const Address* vtable, Visit visit) {
  for_each_object([&](const dl_phdr_info& info) {
    const LoadedObject object(info);
    if (!object.range().holds(reinterpret_cast<Address>(vtable))) return true;
    visit(object);
    return false;
  });
}

BackendClass* add_class(const Address* vtable) {
  BackendClass* added = class_with(nullptr);
  if (added == nullptr) return nullptr;
  // Before a vtable is its type_info, whose second word is the name.
  const Address type = vtable[-1];
  added->is_nccl =
      type != 0 && std::string_view(pointer_to<const char* const>(type)[1])
                           .find(c10d::kNcclBackend) != std::string_view::npos;
  std::ranges::transform(slots.methods, added->originals.begin(),
                         [vtable](std::size_t slot) { return vtable[slot]; });
  added->vtable = vtable;
  return added;
}

void find_slots(void* library, const std::string& backend) {
  const auto* table = static_cast<const Address*>(
      ::dlsym(library, ("_ZTV" + backend + "E").c_str()));
  if (table == nullptr) return;
  const std::span vtable(table + 2, kSlotsToSearch);
  const auto find = [&](const char* method, std::size_t& slot) {
    const auto function = reinterpret_cast<Address>(
        ::dlsym(library, ("_Z" + backend + method).c_str()));
    if (slot != 0 || function == 0) return;
    slot =
        (std::ranges::find(vtable, function) - vtable.begin()) % vtable.size();
  };
  for (std::size_t i = 0; i < kMethods; ++i) {
    find(c10d::kBackendMethods[i].symbol, slots.methods[i]);
  }
  find(c10d::kGetSequenceNumber, slots.sequence);
}

}  // namespace

void enable(Listener listener) {
  if (static bool has_searched = false; !std::exchange(has_searched, true)) {
    for (const char* file :
         {frameworks::kTorchCpuLibrary, c10d::kTorchCudaLibrary}) {
      for (const std::string& path : loaded_objects(file)) {
        void* library = ::dlopen(path.c_str(), RTLD_NOLOAD | RTLD_LAZY);
        for (const char* backend : c10d::kExportedBackends) {
          if (library != nullptr) find_slots(library, backend);
        }
      }
    }
  }
  current_listener = listener;
}

void disable() {
  {
    // A thread that is in hook() now finishes first.
    const ForkGuard guard;
    current_listener = nullptr;
  }
  for (BackendClass& known : classes) {
    if (!known.is_hooked.exchange(false)) continue;
    with_object_of(known.vtable, [&](const LoadedObject& object) {
      write_slots(object, known.vtable, known.originals);
    });
  }
}

void abandon() { current_listener = nullptr; }

void hook(const void* backend) noexcept {
  const Address* vtable = vtable_of(backend);
  if (const BackendClass* known = class_with(vtable);
      known != nullptr ? known->is_hooked.load()
                       : class_with(nullptr) == nullptr) {
    return;
  }
  with_object_of(vtable, [vtable](const LoadedObject& object) {
    if (current_listener == nullptr) return;
    BackendClass* known = class_with(vtable);
    if (known == nullptr) known = add_class(vtable);
    if (known == nullptr) return;
    write_slots(object, vtable, hooks_of(std::make_index_sequence<kMethods>()));
    known->is_hooked = true;
  });
}

bool is_nccl(const void* backend) noexcept {
  const BackendClass* known = class_with(vtable_of(backend));
  return known != nullptr && known->is_nccl;
}

// Other backends throw, or count sends and receives too.
std::optional<std::uint64_t> nccl_sequence(void* backend) noexcept {
  if (slots.sequence == 0 || !is_nccl(backend)) return std::nullopt;
  return pointer_to<std::uint64_t(void*)>(vtable_of(backend)[slots.sequence])(
      backend);
}

}  // namespace gpuprof::agent::operators::backends
