#include "agent/stacks/python.h"

#include <utility>

#include "lib/cpython/interpreters.h"
#include "lib/frameworks/names.h"

namespace gpuprof::agent {

std::optional<cpython::Runtime> runtime_of(const Request& request) {
  const cpython::Layout* layout = cpython::find_layout(request.python_version);
  if (layout == nullptr || request.python_runtime == 0) return std::nullopt;
  cpython::Runtime runtime{.address = request.python_runtime,
                           .version = request.python_version,
                           .layout = *layout};
  if (layout->debug_size != cpython::kAbsent &&
      !apply_debug_offsets(runtime.layout,
                           {pointer_to(runtime.address),
                            static_cast<std::size_t>(layout->debug_size)})) {
    return std::nullopt;
  }
  return runtime;
}

bool JobProfilers::find_interpreter() {
  if (interpreter_ != 0) return true;
  const auto interpreters =
      cpython::list_interpreters(memory_.emplace(), runtime_);
  if (!interpreters || interpreters->empty()) return false;
  interpreter_ = interpreters->front().address;
  return true;
}

bool JobProfilers::torch_profiler_is_on() {
  if (!find_interpreter()) return false;
  const cpython::Objects objects(*memory_, runtime_.layout);
  const Address module =
      objects.module(interpreter_, frameworks::kProfilerEnabledFlag.module);
  const Address flag =
      module == 0
          ? 0
          : objects.attribute(module, frameworks::kProfilerEnabledFlag.name);
  return flag != 0 && objects.natural_number(flag) == 1;
}

bool JobProfilers::has_cupti_python() {
  if (has_cupti_python_ || !find_interpreter()) return has_cupti_python_;
  const cpython::Objects objects(*memory_, runtime_.layout);
  const std::uint64_t modules = objects.module_count(interpreter_);
  if (std::exchange(modules_, modules) != modules) {
    has_cupti_python_ =
        objects.module(interpreter_, frameworks::kCuptiPythonModule) != 0;
  }
  return has_cupti_python_;
}

}  // namespace gpuprof::agent
