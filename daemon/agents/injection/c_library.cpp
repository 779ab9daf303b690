#include "daemon/agents/injection/c_library.h"

#include "lib/arch/cpu.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/os/loaded_elf.h"

namespace gpuprof::agents {
namespace {

using Plan = arch::LoaderPlan;

constexpr auto kFunctions =
    std::to_array<std::pair<const char*, Address Plan::*>>({
        {"__errno_location", &Plan::errno_location},
        {"pthread_create", &Plan::pthread_create},
        {"pthread_self", &Plan::pthread_self},
        {"pthread_detach", &Plan::pthread_detach},
        {"snprintf", &Plan::snprintf},
        {"dprintf", &Plan::dprintf},
        {"dlopen", &Plan::dlopen},
        {"dlsym", &Plan::dlsym},
        {"dlerror", &Plan::dlerror},
    });

// Until 2.34, glibc was several libraries.
bool is_part_of_glibc(std::string_view name) {
  const std::string_view stem = name.substr(0, name.find_first_of(".-"));
  return stem == "libc" || stem == "libpthread" || stem == "libdl";
}

}  // namespace

CLibrary find_c_library(os::Memory& memory,
                        const std::vector<os::Mapping>& mappings) {
  CLibrary found;
  int copies = 0;
  for (const os::Mapping& mapping : mappings) {
    const auto elf = os::is_loaded_object(mapping, mappings)
                         ? os::LoadedElf::read(memory, mapping.start)
                         : std::nullopt;
    if (!elf) continue;
    if (elf->find_export("__asan_init") || elf->find_export("__tsan_init")) {
      throw Error(ErrorCode::kUnsupported, "it runs under a sanitizer");
    }
    const bool is_glibc = is_part_of_glibc(base_name(mapping.path));
    if (is_glibc && elf->find_export("gnu_get_libc_version")) ++copies;
    for (const auto& [name, field] : kFunctions) {
      if (is_glibc) {
        found.plan.*field = elf->find_export(name).value_or(found.plan.*field);
      }
    }

    const bool is_loader = elf->find_export("_rtld_global").has_value();
    const bool allocates = is_glibc || elf->find_export("malloc");
    for (const auto& [start, end] : elf->executable_segments()) {
      if (is_loader) found.loader.push_back({start, end});
      if (allocates) found.allocators.push_back({start, end});
      constexpr Address kAlignment = 16;
      found.spare_code.push_back(
          {(end + kAlignment - 1) & -kAlignment, arch::page_end(end)});
    }
  }
  if (copies > 1) {
    throw Error(ErrorCode::kUnsupported, "it has loaded glibc more than once");
  }
  if (copies == 0 || std::ranges::any_of(kFunctions, [&](const auto& entry) {
        return found.plan.*entry.second == 0;
      })) {
    throw Error(ErrorCode::kUnsupported,
                "it is not dynamically linked with glibc");
  }
  return found;
}

}  // namespace gpuprof::agents
