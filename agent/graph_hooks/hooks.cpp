#include "agent/graph_hooks/hooks.h"

#include <atomic>
#include <cstdlib>
#include <vector>

#include "agent/graph_hooks/watcher.h"
#include "agent/graphs/notes.h"
#include "agent/process/loaded_objects.h"
#include "agent/process/published.h"
#include "lib/frameworks/torch/graph_names.h"

namespace gpuprof::agent::graph_hooks {
namespace {

constexpr const char* kSwitchVariable = "GPUPROF_GRAPH_HOOKS";

// All are set before the first hook is.
Driver driver;
void (*before_exit)() = nullptr;
int (*real_begin)(Handle, int) = nullptr;
int (*real_end)(Handle, Handle*) = nullptr;
// Until CUDA 12, cudaGraphInstantiate has five arguments.
using Instantiate = int (*)(Handle*, Handle, void*, void*, void*);
Instantiate real_instantiate = nullptr;
Instantiate real_instantiate_with_flags = nullptr;
int (*real_destroy)(Handle) = nullptr;
int (*real_destroy_executable)(Handle) = nullptr;

int begin(Handle stream, int mode) {
  const int error = published(real_begin)(stream, mode);
  if (error == 0) begin_watching(driver, stream, before_exit);
  return error;
}

int end(Handle stream, Handle* graph) {
  const int error = published(real_end)(stream, graph);
  end_watching(stream, error == 0 && graph != nullptr ? *graph : nullptr);
  return error;
}

template <Instantiate& real>
int instantiate(Handle* executable, Handle graph, void* third, void* fourth,
                void* fifth) {
  const int error = published(real)(executable, graph, third, fourth, fifth);
  graphs::GraphId from = 0;
  graphs::GraphId to = 0;
  if (error == 0 && driver.get_graph_id(graph, &from) == 0 &&
      driver.get_executable_id(*executable, &to) == 0) {
    graphs::note_executable(from, to);
  }
  return error;
}

template <auto& real, auto get_id>
int destroy(Handle graph) {
  graphs::GraphId id = 0;
  if (graph != nullptr && (published(driver).*get_id)(graph, &id) == 0) {
    graphs::note_destroyed(id);
  }
  return published(real)(graph);
}

// What the loader would bind the library's call to. A function in the global
// scope comes first, unless it is that of another release of the runtime.
void* bound_function(void* library, const char* name) {
  void* global = ::dlsym(RTLD_DEFAULT, name);
  Dl_info owner{};
  if (global != nullptr && ::dladdr(global, &owner) != 0) {
    const std::string_view path = owner.dli_fname;
    if (!path.substr(path.rfind('/') + 1)
             .starts_with(frameworks::kCudaRuntimeLibrary)) {
      return global;
    }
  }
  return ::dlsym(library, name);
}

void redirect(const std::string& path) {
  void* library = ::dlopen(path.c_str(), RTLD_NOLOAD | RTLD_LAZY);
  if (library == nullptr) return;
  std::vector<Import> imports;
  bool found_all = true;
  const auto hook = [&]<typename Function>(const char* name, Function ours,
                                           Function& real) {
    real = reinterpret_cast<Function>(bound_function(library, name));
    found_all = found_all && real != nullptr;
    imports.push_back({name, reinterpret_cast<void*>(ours)});
  };
  hook(frameworks::kBeginCapture, begin, real_begin);
  hook(frameworks::kEndCapture, end, real_end);
  hook(frameworks::kInstantiateGraph, instantiate<real_instantiate>,
       real_instantiate);
  hook(frameworks::kInstantiateGraphWithFlags,
       instantiate<real_instantiate_with_flags>, real_instantiate_with_flags);
  hook(frameworks::kDestroyGraph, destroy<real_destroy, &Driver::get_graph_id>,
       real_destroy);
  hook(frameworks::kDestroyExecutableGraph,
       destroy<real_destroy_executable, &Driver::get_executable_id>,
       real_destroy_executable);
  if (found_all) redirect_imports(path, imports);
}

}  // namespace

void install(void (*at_exit)()) noexcept {
  static std::atomic<bool> is_done = false;
  const char* wanted = std::getenv(kSwitchVariable);
  if (is_done || (wanted != nullptr && std::string_view(wanted) == "0")) return;
  try {
    const auto paths = loaded_objects(frameworks::kTorchCudaLibrary);
    if (paths.empty() || is_done.exchange(true)) return;
    if (const std::optional<Driver> found = find_driver()) {
      driver = *found;
      before_exit = at_exit;
      redirect(paths.front());
    }
  } catch (const std::bad_alloc&) {
    // Graphs are then seen only in windows.
  }
  ::dlerror();  // Leaves none behind for the program.
}

}  // namespace gpuprof::agent::graph_hooks
