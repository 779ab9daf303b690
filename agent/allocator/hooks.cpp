#include "agent/allocator/hooks.h"

#include <dlfcn.h>

#include <array>
#include <atomic>

#include "agent/journal/journal.h"
#include "agent/process/loaded_objects.h"
#include "agent/process/published.h"
#include "lib/frameworks/names.h"

namespace gpuprof::agent::allocator {
namespace {

// The layout of c10::Device.
struct Device {
  std::int8_t type;
  std::int8_t index;
};

std::atomic<bool> recording = false;

// PyTorch's exceptions pass through these, so the hooks must own nothing.
void* (*real_allocate)(std::size_t);
void (*real_free)(void*);
void (*real_cpu_failure)(void*, std::size_t);
void (*real_report)(void*, std::int64_t, std::size_t, std::size_t, Device);
void (*real_report_failure)(std::int64_t, std::size_t, std::size_t, Device);

void record(const journal::MemoryRecord& record) {
  if (recording.load(std::memory_order_relaxed)) journal::add_memory(record);
}

Address address_of(const void* pointer) {
  return reinterpret_cast<Address>(pointer);
}

void* allocate(std::size_t size) {
  void* pointer = published(real_allocate)(size);
  if (pointer != nullptr) {
    record({.kind = EventType::kAllocation,
            .address = address_of(pointer),
            .size = size});
  }
  return pointer;
}

void free(void* pointer) {
  // Record before freeing. Otherwise another thread could be given the address,
  // and record its allocation ahead of this free.
  if (pointer != nullptr) {
    record({.kind = EventType::kFree, .address = address_of(pointer)});
  }
  published(real_free)(pointer);
}

void report_cpu_failure(void* reporter, std::size_t size) {
  record({.kind = EventType::kOutOfMemory, .size = size});
  published(real_cpu_failure)(reporter, size);
}

void report(void* pointer, std::int64_t change, std::size_t allocated,
            std::size_t reserved, Device device) {
  record({.kind = change < 0 ? EventType::kFree : EventType::kAllocation,
          .device = device.index,
          .address = address_of(pointer),
          .size = static_cast<std::uint64_t>(change < 0 ? -change : change),
          .allocated = allocated,
          .reserved = reserved});
  published(real_report)(pointer, change, allocated, reserved, device);
}

void report_failure(std::int64_t size, std::size_t allocated,
                    std::size_t reserved, Device device) {
  record({.kind = EventType::kOutOfMemory,
          .device = device.index,
          .size = static_cast<std::uint64_t>(size),
          .allocated = allocated,
          .reserved = reserved});
  published(real_report_failure)(size, allocated, reserved, device);
}

struct Hook {
  const char* name;
  void* ours;
  void** real;
};

template <typename Function>
Hook hook(const char* name, Function* ours, Function*& real) {
  return {name, reinterpret_cast<void*>(ours), reinterpret_cast<void**>(&real)};
}

struct Library {
  const char* file;
  const char* allocator;
  std::vector<Hook> hooks;  // All or none.
  std::vector<Hook> failure_hooks;
};

std::array<Library, 2> libraries() {
  return {{{frameworks::kC10Library,
            "CPU",
            {hook(frameworks::kFreeCpu, free, real_free),
             hook(frameworks::kAllocCpu, allocate, real_allocate)},
            {hook(frameworks::kReportCpuOutOfMemory, report_cpu_failure,
                  real_cpu_failure)}},
           {frameworks::kC10CudaLibrary,
            "CUDA",
            {hook(frameworks::kReportMemoryUsage, report, real_report)},
            {hook(frameworks::kReportOutOfMemory, report_failure,
                  real_report_failure)}}}};
}

constinit std::array<std::atomic<bool>, 2> visited = {};

void restore(const std::string& path, const std::vector<Hook>& hooks) {
  for (const Hook& hook : hooks) {
    if (*hook.real != nullptr) {
      redirect_imports(path, std::array{Import{hook.name, *hook.real}});
    }
  }
}

bool redirect(const std::string& path, const std::vector<Hook>& hooks) {
  for (const Hook& hook : hooks) {
    if (*hook.real == nullptr) *hook.real = find_in_c10(hook.name);
    if (*hook.real == nullptr ||
        redirect_imports(path, std::array{Import{hook.name, hook.ours}}) == 0) {
      restore(path, hooks);
      return false;
    }
  }
  return true;
}

}  // namespace

void* find_in_c10(const char* name) {
  // RTLD_NEXT does not see it: Python loads it outside the global scope.
  void* handle = ::dlopen(frameworks::kC10Library, RTLD_NOLOAD | RTLD_LAZY);
  return handle == nullptr ? nullptr : ::dlsym(handle, name);
}

void install_hooks() {
  recording = true;
  if (visited[0] && visited[1]) return;
  auto was_visited = visited.begin();
  for (const Library& library : libraries()) {
    std::atomic<bool>& done = *was_visited++;
    const std::vector<std::string> paths = loaded_objects(library.file);
    if (paths.empty() || done.exchange(true)) continue;
    const bool hooked = redirect(paths.front(), library.hooks);
    if (hooked && redirect(paths.front(), library.failure_hooks)) continue;
    journal::notify({.code = hooked ? NoticeCode::kOutOfMemoryNotHooked
                                    : NoticeCode::kAllocationsNotHooked,
                     .name = library.allocator});
  }
}

void remove_hooks() {
  recording = false;
  auto was_visited = visited.begin();
  for (const Library& library : libraries()) {
    if (!was_visited++->exchange(false)) continue;
    const std::vector<std::string> paths = loaded_objects(library.file);
    if (paths.empty()) continue;
    restore(paths.front(), library.hooks);
    restore(paths.front(), library.failure_hooks);
  }
}

void abandon_hooks() { recording = false; }

}  // namespace gpuprof::agent::allocator
