#include "agent/graph_hooks/own_python.h"

#include "agent/process/loaded_objects.h"
#include "agent/stacks/own_frames.h"
#include "agent/stacks/python.h"
#include "lib/cpython/interpreters.h"

namespace gpuprof::agent::graph_hooks {
namespace {

// By reads that can fail, since the walks that follow would crash on a build
// with another layout.
bool reads_own_stack(const cpython::Runtime& runtime) {
  constexpr std::size_t kMaxCodeBytes = 1 << 20;
  const Address own_state = OwnFrames(runtime).thread_state();
  CheckedMemory memory;
  for (const auto& interpreter :
       cpython::list_interpreters(memory, runtime)
           .value_or(std::vector<cpython::Interpreter>())) {
    for (const cpython::ThreadState& thread : interpreter.threads) {
      if (thread.id.address != own_state) continue;
      cpython::CodeCache codes(memory, runtime, kMaxCodeBytes);
      cpython::StackReader reader(memory, runtime.layout, codes, thread.id);
      reader.read(cpython::StackReader::Motion::kStill);
      return !reader.stack().unsettled && !reader.stack().frames.empty();
    }
  }
  return false;
}

}  // namespace

std::optional<Request> request_for_own_python() {
  const char* (*get_version)() = nullptr;
  const std::byte* runtime = nullptr;
  FunctionFinder find(RTLD_DEFAULT);
  find(get_version, "Py_GetVersion");
  find(runtime, "_PyRuntime");
  if (!find.found_all()) return std::nullopt;
  const auto version = cpython::Version::find_in(get_version());
  if (!version) return std::nullopt;
  Request request;
  request.python_runtime = reinterpret_cast<Address>(runtime);
  request.python_version = *version;
  const std::optional<cpython::Runtime> python = runtime_of(request);
  if (!python || !reads_own_stack(*python)) return std::nullopt;
  return request;
}

}  // namespace gpuprof::agent::graph_hooks
