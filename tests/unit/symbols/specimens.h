// The libraries that tests/programs/make_specimens builds.
#pragma once

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include <functional>

#include "daemon/symbols/elf/module.h"
#include "daemon/symbols/target_files.h"

namespace gpuprof::symbols {

inline std::string specimen_path(const std::string& name) {
  return GPUPROF_SPECIMENS "/" + name + ".so";
}

inline os::Fd file_with(std::string_view bytes) {
  os::Fd file(::memfd_create("specimen", MFD_CLOEXEC));
  return os::write_all(file.get(), bytes) ? std::move(file) : os::Fd();
}

inline std::shared_ptr<const DebugSource> specimen_roots() {
  std::vector<os::Fd> roots;
  for (const char* root : {"/", GPUPROF_SPECIMENS "/root"}) {
    roots.push_back(os::open_at(AT_FDCWD, root, O_PATH));
  }
  return std::make_shared<TargetFiles>(std::move(roots),
                                       FileRights::of_this_thread());
}

// Where a specimen calls back from.
struct CallSite {
  Address address = 0;  // The file's own.
  std::array<int, 3> lines{};
};

// Loads a specimen, and runs `inside` from within its call.
inline CallSite call_through(
    const std::string& name, const std::function<void()>& inside = [] {}) {
  static Address return_address = 0;
  static const std::function<void()>* current = nullptr;
  current = &inside;
  void* library = ::dlopen(specimen_path(name).c_str(), RTLD_NOW);
  link_map* loaded = nullptr;
  ::dlinfo(library, RTLD_DI_LINKMAP, &loaded);

  CallSite site;
  using Callback = int (*)(const int*);
  const Callback callback = [](const int*) __attribute__((always_inline)) {
    return_address = reinterpret_cast<Address>(__builtin_return_address(0));
    (*current)();
    return 0;
  };
  reinterpret_cast<int (*)(Callback, int*)>(::dlsym(library, "enter"))(
      callback, site.lines.data());
  site.address = return_address - 1 - loaded->l_addr;
  current = nullptr;
  return site;
}

}  // namespace gpuprof::symbols
