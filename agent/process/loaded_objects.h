// The shared objects of this process.
#pragma once

#include <dlfcn.h>
#include <link.h>

#include <new>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/process/fork_guard.h"

namespace gpuprof::agent {

// Calls `visit(const dl_phdr_info&)` for each, in order of loading, until it
// returns false or memory runs out. Meanwhile none is added or unloaded, and
// the ForkGuard is held.
template <typename Visit>
void for_each_object(Visit visit) {
  const ForkGuard guard;
  ::dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* data) noexcept {
        try {
          return (*static_cast<Visit*>(data))(*info) ? 0 : 1;
        } catch (const std::bad_alloc&) {
          return 1;  // An exception would leave the loader's lock held.
        }
      },
      &visit);
}

// The paths of those whose file name starts with `prefix`, in order of loading.
std::vector<std::string> loaded_objects(std::string_view prefix);

// Looks up functions by a handle of dlopen(), and notes whether all were there.
class FunctionFinder {
 public:
  explicit FunctionFinder(void* handle) : handle_(handle) {}

  template <typename Function>
  void operator()(Function& function, const char* name) {
    function = reinterpret_cast<Function>(::dlsym(handle_, name));
    found_all_ = found_all_ && function != nullptr;
  }
  bool found_all() const { return found_all_; }

 private:
  void* handle_;
  bool found_all_ = true;
};

struct Import {
  const char* name;
  void* function;
};

// Points the object's GOT entries for these names at other functions, and
// returns how many it changed. The object then stays loaded.
std::size_t redirect_imports(const std::string& path,
                             std::span<const Import> imports);

}  // namespace gpuprof::agent
