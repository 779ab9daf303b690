#include "agent/cupti/library.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <set>

#include "agent/process/loaded_objects.h"
#include "lib/frameworks/names.h"

namespace gpuprof::agent::cupti {
namespace {

constexpr std::array kSonames = {"libcupti.so.13", "libcupti.so.12",
                                 "libcupti.so.11.8"};

// Where wheels, conda and the toolkit put it, as seen from the CUDA runtime.
constexpr std::array kBesideRuntime = {"", "../../cuda_cupti/lib/",
                                       "../extras/CUPTI/lib64/",
                                       "../../../extras/CUPTI/lib64/"};
constexpr std::array kAnywhere = {"", "/usr/local/cuda/lib64/",
                                  "/usr/local/cuda/extras/CUPTI/lib64/"};

// Where the wheels and conda put it, as seen from site-packages.
constexpr std::array kBesidePackages = {"nvidia/cu13/lib/",
                                        "nvidia/cuda_cupti/lib/", "../../"};

// CuPy and cuda-bindings link the runtime statically, so only their own modules
// show where the job's packages are.
std::set<std::string> package_folders() {
  std::set<std::string> folders;
  for (const std::string& path : loaded_objects("")) {
    for (const std::string_view name : frameworks::kPackageFolders) {
      if (const std::size_t at = path.rfind(name); at != path.npos) {
        folders.insert(path.substr(0, at + name.size()));
      }
    }
  }
  return folders;
}

void* driver_function(const char* name) {
  const std::vector<std::string> drivers =
      loaded_objects(frameworks::kCudaDriverLibrary);
  void* driver = drivers.empty() ? nullptr
                                 : ::dlopen(drivers.front().c_str(),
                                            RTLD_NOLOAD | RTLD_LAZY);
  return driver == nullptr ? nullptr : ::dlsym(driver, name);
}

// Negative before the program has initialised CUDA.
int device_count() {
  auto* count_devices =
      reinterpret_cast<int (*)(int*)>(driver_function("cuDeviceGetCount"));
  int count = 0;
  return count_devices != nullptr && count_devices(&count) == 0 ? count : -1;
}

std::vector<std::string> candidates() {
  std::vector<std::string> paths;
  // A runtime needs the CUPTI of its own major version.
  const std::vector<std::string> runtimes = loaded_objects("libcudart.so.");
  for (const std::string_view soname : kSonames) {
    const std::string major(
        soname.substr(std::string_view("libcupti").size(), 6));
    bool fits = runtimes.empty();
    for (const std::string& runtime : runtimes) {
      if (runtime.find("libcudart" + major) == std::string::npos) continue;
      fits = true;
      for (const char* folder : kBesideRuntime) {
        paths.push_back(runtime.substr(0, runtime.rfind('/') + 1) + folder +
                        soname.data());
      }
    }
    if (!fits) continue;
    for (const std::string& packages : package_folders()) {
      for (const char* folder : kBesidePackages) {
        paths.push_back(packages + folder + soname.data());
      }
    }
    for (const std::string folder : kAnywhere) {
      paths.push_back(folder + soname.data());
    }
  }
  return paths;
}

bool bind(Library& library) {
  FunctionFinder find(library.handle);
  find(library.get_version, "cuptiGetVersion");
  find(library.get_timestamp, "cuptiGetTimestamp");
  find(library.get_callback_name, "cuptiGetCallbackName");
  find(library.subscribe, "cuptiSubscribe");
  find(library.unsubscribe, "cuptiUnsubscribe");
  find(library.enable_callback, "cuptiEnableCallback");
  find(library.register_buffers, "cuptiActivityRegisterCallbacks");
  find(library.enable, "cuptiActivityEnable");
  find(library.enable_and_dump, "cuptiActivityEnableAndDump");
  find(library.disable, "cuptiActivityDisable");
  find(library.flush_all, "cuptiActivityFlushAll");
  find(library.next_record, "cuptiActivityGetNextRecord");
  find(library.count_dropped, "cuptiActivityGetNumDroppedRecords");
  find(library.get_node_id, "cuptiGetGraphNodeId");
  find(library.finalize, "cuptiFinalize");
  return find.found_all();
}

}  // namespace

bool has_initialized_cuda() { return device_count() >= 0; }

int active_devices() {
  auto* get_state = reinterpret_cast<int (*)(int, unsigned*, int*)>(
      driver_function("cuDevicePrimaryCtxGetState"));
  int count = 0;
  for (int device = device_count(); device-- > 0;) {
    unsigned flags = 0;
    int active = 0;
    if (get_state == nullptr || get_state(device, &flags, &active) != 0 ||
        active != 0) {
      ++count;
    }
  }
  return count;
}

std::optional<Library> load_library(Notice& why_not) {
  Library library{};
  const std::vector<std::string> mapped = loaded_objects("libcupti");
  for (const std::string& path : mapped.empty() ? candidates() : mapped) {
    library.path = path;
    library.handle =
        ::dlopen(path.c_str(), RTLD_LAZY | (mapped.empty() ? 0 : RTLD_NOLOAD));
    if (library.handle != nullptr) break;
  }
  if (library.handle == nullptr) {
    why_not = {NoticeCode::kCuptiNotFound};
    return std::nullopt;
  }
  if (!bind(library)) {
    why_not = {.code = NoticeCode::kCuptiLibraryUnknown, .name = library.path};
    return std::nullopt;
  }
  return library;
}

}  // namespace gpuprof::agent::cupti
