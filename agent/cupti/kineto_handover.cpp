#include "agent/cupti/kineto_handover.h"

#include <dlfcn.h>

#include <array>
#include <utility>

#include "agent/cupti/abi.h"
#include "agent/process/loaded_objects.h"
#include "lib/frameworks/names.h"

namespace gpuprof::agent::cupti {
namespace {

// Kineto begins with one of these, depending on its release. None has more than
// three arguments.
constexpr std::array kNames = {
    "cuptiSubscribe", "cuptiActivityRegisterCallbacks",
    "cuptiActivityRegisterTimestampCallback", "cuptiActivitySetAttribute",
    "cuptiActivityEnable"};
using Function = Result (*)(void*, void*, void*);

std::array<Function, kNames.size()> real_functions;
void (*before_kineto)() = nullptr;

template <std::size_t index>
Result forward(void* first, void* second, void* third) {
  before_kineto();
  return real_functions[index](first, second, third);
}

template <std::size_t... indices>
std::array<Function, kNames.size()> forwarders(
    std::index_sequence<indices...> /*unused*/) {
  return {forward<indices>...};
}

}  // namespace

void intercept_kineto(void* cupti_handle, void (*hand_over)()) {
  static bool intercepted = false;
  if (intercepted) return;
  before_kineto = hand_over;
  const auto ours = forwarders(std::make_index_sequence<kNames.size()>());
  std::vector<Import> imports;
  for (std::size_t i = 0; i < kNames.size(); ++i) {
    real_functions[i] =
        reinterpret_cast<Function>(::dlsym(cupti_handle, kNames[i]));
    if (real_functions[i] != nullptr) {
      imports.push_back({kNames[i], reinterpret_cast<void*>(ours[i])});
    }
  }
  for (const std::string& path : loaded_objects(frameworks::kTorchCpuLibrary)) {
    redirect_imports(path, imports);
    intercepted = true;
  }
}

}  // namespace gpuprof::agent::cupti
