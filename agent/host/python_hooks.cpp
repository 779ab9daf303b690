#include "agent/host/python_hooks.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <limits>
#include <string_view>

#include "agent/host/sampler.h"
#include "agent/process/agent_code.h"
#include "agent/process/fork_guard.h"
#include "agent/process/loaded_objects.h"
#include "agent/process/published.h"

namespace gpuprof::agent::host {
namespace {

// PyMemAllocatorEx. Ours keep the context of the real one, so that a thread
// which reads one while it is being replaced finds any mixture valid. That is
// why no GIL is needed.
struct PythonAllocator {
  void* context;
  void* (*malloc)(void* context, std::size_t size);
  void* (*calloc)(void* context, std::size_t count, std::size_t size);
  void* (*realloc)(void* context, void* block, std::size_t size);
  void (*free)(void* context, void* block);
};

// PYMEM_DOMAIN_MEM and PYMEM_DOMAIN_OBJ. The third is malloc() itself.
constexpr int kMemDomain = 1;
constexpr int kObjectDomain = 2;

// pymalloc hands larger requests to malloc(), where they are sampled.
constexpr std::size_t kLargestInArena = 512;
constexpr std::size_t kDebugPadding = 3 * sizeof(std::size_t);

void (*get_python_allocator)(int, PythonAllocator*);
void (*set_python_allocator)(int, PythonAllocator*);
int (*python_is_finalizing)();

constinit std::array<PythonAllocator, kObjectDomain + 1> real_allocators = {};
constinit std::array<PythonAllocator, kObjectDomain + 1> our_allocators = {};

// For pymalloc. A sampled object is made too large for an arena, so that it
// comes from malloc() and its free goes to free(), which is hooked. The frees
// of all other objects then cost nothing.
template <int kDomain>
struct PaddingHooks {
  static constexpr std::size_t kPadded = kLargestInArena + 1;
  static const PythonAllocator& real() {
    return published(real_allocators[kDomain]);
  }

  // The GIL guards it.
  static Countdown& countdown() { return all_countdowns[0][kPythonObjects]; }
  static bool is_passed_over(std::size_t size) {
    return size > kLargestInArena || countdown().passes(size);
  }

  [[gnu::noinline]] static void* sample(void* context, std::size_t size,
                                        void* old) {
    const std::uint64_t weight = weigh(kPythonObjects, countdown(), size);
    if (weight == 0) return real().realloc(context, old, size);
    remove_block(old);
    void* block = nullptr;
    {
      const AgentCode not_sampled_again;
      block = real().realloc(context, old, kPadded);
    }
    add_block(block, 0, weight);
    return block;
  }

  static void* malloc(void* context, std::size_t size) {
    return is_passed_over(size) ? real().malloc(context, size)
                                : sample(context, size, nullptr);
  }
  static void* calloc(void* context, std::size_t count, std::size_t size) {
    if (count > kLargestInArena || size > kLargestInArena ||
        is_passed_over(count * size)) {
      return real().calloc(context, count, size);
    }
    auto* block = static_cast<char*>(sample(context, count * size, nullptr));
    if (block != nullptr) std::fill_n(block, count * size, 0);
    return block;
  }
  static void* realloc(void* context, void* old, std::size_t size) {
    return is_passed_over(size) ? real().realloc(context, old, size)
                                : sample(context, size, old);
  }

  static PythonAllocator allocator() {
    return {real().context, malloc, calloc, realloc, real().free};
  }
};

// For mimalloc, which serves every size, and for the debugging allocators,
// whose blocks begin after a header.
std::size_t largest_wrapped = 0;

template <int kDomain>
struct WrappingHooks {
  static const PythonAllocator& real() {
    return published(real_allocators[kDomain]);
  }

  static bool is_passed_over(std::size_t size) {
    return size < kMinLargeBlock &&
           countdown_of_thread(kPythonObjects).passes(size);
  }
  static void* consider(void* block, std::size_t size) {
    if (block == nullptr) return block;
    const std::uint64_t weight = weigh(kPythonObjects, size);
    if (size <= largest_wrapped) add_block(block, 0, weight);
    return block;
  }

  [[gnu::noinline]] static void* malloc_slowly(void* context,
                                               std::size_t size) {
    return consider(real().malloc(context, size), size);
  }
  [[gnu::noinline]] static void free_slowly(void* context, void* block) {
    remove_block(block);
    real().free(context, block);
  }

  static void* malloc(void* context, std::size_t size) {
    return is_passed_over(size) ? real().malloc(context, size)
                                : malloc_slowly(context, size);
  }
  static void* calloc(void* context, std::size_t count, std::size_t size) {
    void* block = real().calloc(context, count, size);
    return is_passed_over(count * size) ? block : consider(block, count * size);
  }
  static void* realloc(void* context, void* old, std::size_t size) {
    if (may_be_sampled(old)) remove_block(old);
    void* block = real().realloc(context, old, size);
    return is_passed_over(size) ? block : consider(block, size);
  }
  static void free(void* context, void* block) {
    if (may_be_sampled(block)) [[unlikely]] {
      return free_slowly(context, block);
    }
    real().free(context, block);
  }

  static PythonAllocator allocator() {
    return {real().context, malloc, calloc, realloc, free};
  }
};

bool has_our_hooks(int domain) {
  PythonAllocator current{};
  get_python_allocator(domain, &current);
  return current.malloc == our_allocators[domain].malloc;
}

template <int kDomain>
void hook_domain(bool pads) {
  get_python_allocator(kDomain, &real_allocators[kDomain]);
  our_allocators[kDomain] = pads ? PaddingHooks<kDomain>::allocator()
                                 : WrappingHooks<kDomain>::allocator();
  // CPython installs them with plain stores.
  std::atomic_thread_fence(std::memory_order_release);
  set_python_allocator(kDomain, &our_allocators[kDomain]);
}

}  // namespace

bool install_python_hooks(bool free_is_hooked) {
  FunctionFinder find(RTLD_DEFAULT);
  const char* (*allocator_name)() = nullptr;
  find(get_python_allocator, "PyMem_GetAllocator");
  find(set_python_allocator, "PyMem_SetAllocator");
  find(allocator_name, "_PyMem_GetCurrentAllocatorName");
  const bool is_public = ::dlsym(RTLD_DEFAULT, "Py_IsFinalizing") != nullptr;
  find(python_is_finalizing,
       is_public ? "Py_IsFinalizing" : "_Py_IsFinalizing");
  if (!find.found_all()) return false;

  const ForkGuard guard;
  if (python_is_finalizing() != 0) return true;
  // A tool that came in front of ours in an earlier window has put them back.
  if (has_our_hooks(kMemDomain) && has_our_hooks(kObjectDomain)) return true;
  const char* found = allocator_name();
  if (found == nullptr) return false;
  const std::string_view name = found;
  if (name.starts_with("malloc")) return true;
  largest_wrapped = name.starts_with("pymalloc")
                        ? kLargestInArena - kDebugPadding
                        : std::numeric_limits<std::size_t>::max();
  const bool pads = name == "pymalloc" && free_is_hooked;
  hook_domain<kMemDomain>(pads);
  hook_domain<kObjectDomain>(pads);
  return true;
}

void remove_python_hooks() {
  for (const int domain : {kMemDomain, kObjectDomain}) {
    // Finalization frees the lock of these calls. And if another tool has put
    // its own hooks in front, ours stay behind them.
    if (our_allocators[domain].malloc != nullptr &&
        python_is_finalizing() == 0 && has_our_hooks(domain)) {
      set_python_allocator(domain, &real_allocators[domain]);
    }
  }
}

}  // namespace gpuprof::agent::host
