#include "agent/stacks/python.h"

#include "lib/cpython/interpreters.h"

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

bool torch_profiler_is_on(const cpython::Runtime& runtime) {
  CheckedMemory memory;
  const cpython::Objects objects(memory, runtime.layout);
  const auto interpreters = cpython::list_interpreters(memory, runtime);
  if (!interpreters || interpreters->empty()) return false;
  const Address module =
      objects.module(interpreters->front().address, "torch.autograd.profiler");
  const Address flag =
      module == 0 ? 0 : objects.attribute(module, "_is_profiler_enabled");
  return flag != 0 && objects.natural_number(flag) == 1;
}

bool CuptiUserWatch::has_one() {
  if (!memory_) {
    const auto interpreters =
        cpython::list_interpreters(memory_.emplace(), runtime_);
    if (interpreters && !interpreters->empty()) {
      interpreter_ = interpreters->front().address;
    }
  }
  if (has_one_ || interpreter_ == 0) return has_one_;
  const cpython::Objects objects(*memory_, runtime_.layout);
  const std::uint64_t modules = objects.module_count(interpreter_);
  if (std::exchange(modules_, modules) != modules) {
    has_one_ = objects.module(interpreter_, "cupti.cupti") != 0;
  }
  return has_one_;
}

}  // namespace gpuprof::agent
