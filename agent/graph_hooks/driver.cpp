#include "agent/graph_hooks/driver.h"

#include "agent/process/loaded_objects.h"
#include "lib/frameworks/names.h"

namespace gpuprof::agent::graph_hooks {

std::optional<Driver> find_driver() {
  const auto paths = loaded_objects(frameworks::kCudaDriverLibrary);
  void* library =
      paths.empty() ? nullptr
                    : ::dlopen(paths.front().c_str(), RTLD_NOLOAD | RTLD_LAZY);
  if (library == nullptr) return std::nullopt;
  Driver driver{};
  FunctionFinder find(library);
  find(driver.get_capture, "cuStreamGetCaptureInfo_v3");
  find(driver.get_nodes, "cuGraphGetNodes");
  find(driver.get_graph_id, "cuGraphGetId");
  find(driver.get_executable_id, "cuGraphExecGetId");
  find(driver.get_node_id, "cuGraphNodeGetToolsId");
  find(driver.get_node_type, "cuGraphNodeGetType");
  find(driver.get_kernel_parameters, "cuGraphKernelNodeGetParams_v2");
  find(driver.get_function_name, "cuFuncGetName");
  find(driver.get_kernel_name, "cuKernelGetName");
  return find.found_all() ? std::optional(driver) : std::nullopt;
}

}  // namespace gpuprof::agent::graph_hooks
