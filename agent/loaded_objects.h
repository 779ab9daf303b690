// The shared objects of this process.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gpuprof::agent {

// The paths of those whose file name starts with `prefix`, in order of loading.
std::vector<std::string> loaded_objects(std::string_view prefix);

struct Import {
  const char* name;
  void* function;
};

// Points the object's imports of these names at other functions, and returns
// how many it changed. The object then stays loaded.
std::size_t redirect_imports(const std::string& path,
                             std::span<const Import> imports);

}  // namespace gpuprof::agent
