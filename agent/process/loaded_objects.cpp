#include "agent/process/loaded_objects.h"

#include <dlfcn.h>
#include <link.h>

#include <cstring>

#include "agent/process/loaded_object.h"

namespace gpuprof::agent {

std::vector<std::string> loaded_objects(std::string_view prefix) {
  std::vector<std::string> paths;
  for_each_object([&](const dl_phdr_info& info) {
    const std::string_view path = info.dlpi_name;
    if (path.substr(path.rfind('/') + 1).starts_with(prefix)) {
      paths.emplace_back(path);
    }
    return true;
  });
  return paths;
}

std::size_t redirect_imports(const std::string& path,
                             std::span<const Import> imports) {
  // This also waits for a load in progress, whose pages we must not protect.
  void* handle = ::dlopen(path.c_str(), RTLD_NOLOAD | RTLD_LAZY);
  link_map* object = nullptr;
  if (handle == nullptr || ::dlinfo(handle, RTLD_DI_LINKMAP, &object) != 0) {
    return 0;
  }
  std::size_t changed = 0;
  const auto redirect = [&](const GotEntry& entry, const char* name, bool) {
    for (const Import& import : imports) {
      if (std::strcmp(name, import.name) == 0 &&
          entry.write(reinterpret_cast<Address>(import.function))) {
        ++changed;
      }
    }
  };
  for_each_object([&](const dl_phdr_info& info) {
    if (info.dlpi_name != object->l_name) return true;
    LoadedObject(info).for_each_got_entry(redirect);
    return false;
  });
  return changed;
}

}  // namespace gpuprof::agent
