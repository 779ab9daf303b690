#include "agent/host/malloc_hooks.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "agent/host/sampler.h"
#include "agent/process/loaded_objects.h"
#include "agent/process/published.h"

// std::bad_alloc passes through these hooks, so they must own nothing.
namespace gpuprof::agent::host {
namespace {

using Word = std::uintptr_t;
using Role = MallocHook::Role;

// Each of these takes a size or a block first. Whatever follows is in
// registers, and is passed on as it is.
constexpr auto kSizeFirst = std::to_array<const char*>(
    {"malloc", "valloc", "mallocx", "_Znwm", "_Znam", "_ZnwmRKSt9nothrow_t",
     "_ZnamRKSt9nothrow_t", "_ZnwmSt11align_val_t", "_ZnamSt11align_val_t",
     "_ZnwmSt11align_val_tRKSt9nothrow_t",
     "_ZnamSt11align_val_tRKSt9nothrow_t"});
constexpr auto kBlockFirst = std::to_array<const char*>(
    {"free", "free_sized", "free_aligned_sized", "dallocx", "sdallocx",
     "_ZdlPv", "_ZdaPv", "_ZdlPvm", "_ZdaPvm", "_ZdlPvRKSt9nothrow_t",
     "_ZdaPvRKSt9nothrow_t", "_ZdlPvSt11align_val_t", "_ZdaPvSt11align_val_t",
     "_ZdlPvmSt11align_val_t", "_ZdaPvmSt11align_val_t",
     "_ZdlPvSt11align_val_tRKSt9nothrow_t",
     "_ZdaPvSt11align_val_tRKSt9nothrow_t"});
constexpr auto kAlignmentFirst =
    std::to_array<const char*>({"aligned_alloc", "memalign"});
constexpr auto kBlockThenSize =
    std::to_array<const char*>({"realloc", "rallocx"});
constexpr auto kMmaps = std::to_array<const char*>({"mmap", "mmap64"});

using SizeFirst = void* (*)(std::size_t, Word, Word);
using BlockFirst = void (*)(void*, Word, Word);
using TwoSizes = void* (*)(std::size_t, std::size_t);
using BlockThenSize = void* (*)(void*, std::size_t, Word);
using Mmap = void* (*)(void*, std::size_t, int, int, int, off_t);

constinit std::array<SizeFirst, kSizeFirst.size()> real_size_first = {};
constinit std::array<BlockFirst, kBlockFirst.size()> real_block_first = {};
constinit std::array<TwoSizes, kAlignmentFirst.size()> real_aligned = {};
constinit std::array<BlockThenSize, kBlockThenSize.size()> real_resize = {};
constinit std::array<Mmap, kMmaps.size()> real_mmap = {};
TwoSizes real_calloc;
int (*real_posix_memalign)(void**, std::size_t, std::size_t);
void* (*real_mremap)(void*, std::size_t, std::size_t, int, void*);
int (*real_munmap)(void*, std::size_t);

bool is_passed_over(std::size_t size) {
  return size < kMinLargeBlock &&
         countdown_of_thread(kSmallBlocks).passes(size);
}

void* consider(void* block, std::size_t size) {
  if (block != nullptr) add_block(block, size, weigh(kSmallBlocks, size));
  return block;
}

// Out of line, so that the fast paths need no frame and end in a jump.
[[gnu::noinline]] void* allocate_slowly(std::size_t size, Word second,
                                        Word third, SizeFirst real) {
  return consider(real(size, second, third), size);
}

[[gnu::noinline]] void free_slowly(void* block, Word second, Word third,
                                   BlockFirst real) {
  remove_block(block);
  real(block, second, third);
}

template <std::size_t kIndex>
void* size_first_hook(std::size_t size, Word second, Word third) {
  const SizeFirst real = published(real_size_first[kIndex]);
  return is_passed_over(size) ? real(size, second, third)
                              : allocate_slowly(size, second, third, real);
}

template <std::size_t kIndex>
void block_first_hook(void* block, Word second, Word third) {
  const BlockFirst real = published(real_block_first[kIndex]);
  if (may_be_sampled(block)) [[unlikely]] {
    return free_slowly(block, second, third, real);
  }
  real(block, second, third);
}

template <std::size_t kIndex>
void* aligned_hook(std::size_t alignment, std::size_t size) {
  void* block = published(real_aligned[kIndex])(alignment, size);
  return is_passed_over(size) ? block : consider(block, size);
}

// If it fails, the old block counts as freed. That only lowers an estimate.
template <std::size_t kIndex>
void* resize_hook(void* old, std::size_t size, Word third) {
  if (may_be_sampled(old)) remove_block(old);
  void* block = published(real_resize[kIndex])(old, size, third);
  return is_passed_over(size) ? block : consider(block, size);
}

void* calloc_hook(std::size_t count, std::size_t size) {
  void* block = published(real_calloc)(count, size);
  return is_passed_over(count * size) ? block : consider(block, count * size);
}

int posix_memalign_hook(void** block, std::size_t alignment, std::size_t size) {
  const int error = published(real_posix_memalign)(block, alignment, size);
  if (error == 0 && !is_passed_over(size)) consider(*block, size);
  return error;
}

void* consider_mapping(void* start, std::size_t size) {
  if (start != MAP_FAILED) {
    Countdown& countdown = countdown_of_thread(kLargeBlocks);
    add_mapping(start, size, weigh(kLargeBlocks, countdown, size));
  }
  return start;
}

// Files are not memory that the job holds, and nor is address space that an
// allocator or a driver only reserves.
template <std::size_t kIndex>
void* mmap_hook(void* hint, std::size_t size, int protection, int flags, int fd,
                off_t offset) {
  if ((flags & MAP_FIXED) != 0) remove_mappings(hint, size);
  void* start =
      published(real_mmap[kIndex])(hint, size, protection, flags, fd, offset);
  return (flags & (MAP_ANONYMOUS | MAP_NORESERVE)) == MAP_ANONYMOUS &&
                 (protection & PROT_WRITE) != 0
             ? consider_mapping(start, size)
             : start;
}

void* mremap_hook(void* old, std::size_t old_size, std::size_t size, int flags,
                  void* target) {
  const bool was_sampled = remove_mappings(old, old_size);
  void* start = published(real_mremap)(old, old_size, size, flags, target);
  return was_sampled ? consider_mapping(start, size) : start;
}

int munmap_hook(void* start, std::size_t size) {
  remove_mappings(start, size);
  return published(real_munmap)(start, size);
}

struct Definition {
  void* function = nullptr;
  const char* file = nullptr;  // One pointer for each object.
};

// Empty for the stub by which an executable stands in for a function whose
// address it takes. That stub jumps through an entry that we hook.
Definition definition_at(void* function) {
  Dl_info info{};
  void* symbol = nullptr;
  if (function == nullptr ||
      ::dladdr1(function, &info, &symbol, RTLD_DL_SYMENT) == 0 ||
      (symbol != nullptr &&
       static_cast<const Elf64_Sym*>(symbol)->st_shndx == SHN_UNDEF)) {
    return {};
  }
  return {function, info.dli_fname};
}

Definition find_definition(const char* name) {
  void* first = ::dlsym(RTLD_DEFAULT, name);
  if (const Definition found = definition_at(first);
      first == nullptr || found.function != nullptr) {
    return found;
  }
  for (const std::string& path : loaded_objects("")) {
    void* handle = ::dlopen(path.c_str(), RTLD_NOLOAD | RTLD_LAZY);
    if (handle == nullptr) continue;
    const Definition found = definition_at(::dlsym(handle, name));
    ::dlclose(handle);
    if (found.function != nullptr && path == found.file) return found;
  }
  return {};
}

class HookFinder {
 public:
  template <typename Function>
  void add(const char* name, Role role, Function& real, Function ours) {
    const Definition found = find_definition(name);
    // Elsewhere, as in libstdc++, it calls malloc() or free() in the end.
    if (found.function == nullptr ||
        (role != Role::kMaps && found.file != allocator_)) {
      return;
    }
    real = reinterpret_cast<Function>(found.function);
    hooks_.push_back({name, role, reinterpret_cast<Address>(real),
                      reinterpret_cast<Address>(ours)});
  }

  std::vector<MallocHook> take() && { return std::move(hooks_); }

 private:
  const char* allocator_ = find_definition("malloc").file;
  std::vector<MallocHook> hooks_;
};

// Calls `add` with each index of `names`, as a constant.
template <std::size_t kCount, typename Add>
void for_each_index(const std::array<const char*, kCount>& names, Add add) {
  [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    (add(names[kIndex], std::integral_constant<std::size_t, kIndex>()), ...);
  }
  (std::make_index_sequence<kCount>());
}

std::vector<MallocHook> find_hooks() {
  HookFinder finder;
  for_each_index(kSizeFirst, [&](const char* name, auto i) {
    finder.add(name, Role::kAllocates, real_size_first[i], &size_first_hook<i>);
  });
  for_each_index(kBlockFirst, [&](const char* name, auto i) {
    finder.add(name, Role::kFrees, real_block_first[i], &block_first_hook<i>);
  });
  for_each_index(kAlignmentFirst, [&](const char* name, auto i) {
    finder.add(name, Role::kAllocates, real_aligned[i], &aligned_hook<i>);
  });
  for_each_index(kBlockThenSize, [&](const char* name, auto i) {
    finder.add(name, Role::kFrees, real_resize[i], &resize_hook<i>);
  });
  finder.add("calloc", Role::kAllocates, real_calloc, &calloc_hook);
  finder.add("posix_memalign", Role::kAllocatesAligned, real_posix_memalign,
             &posix_memalign_hook);
  for_each_index(kMmaps, [&](const char* name, auto i) {
    finder.add(name, Role::kMaps, real_mmap[i], &mmap_hook<i>);
  });
  finder.add("mremap", Role::kMaps, real_mremap, &mremap_hook);
  finder.add("munmap", Role::kMaps, real_munmap, &munmap_hook);
  return std::move(finder).take();
}

}  // namespace

std::span<const MallocHook> malloc_hooks() {
  // No static initialiser, whose lock a forked child could inherit.
  static constinit const std::vector<MallocHook>* hooks = nullptr;
  if (hooks == nullptr) hooks = new std::vector(find_hooks());
  return *hooks;
}

}  // namespace gpuprof::agent::host
