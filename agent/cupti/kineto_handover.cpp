#include "agent/cupti/kineto_handover.h"

#include <dlfcn.h>

#include <array>
#include <utility>

#include "agent/cupti/abi.h"
#include "agent/process/loaded_objects.h"

namespace gpuprof::agent::cupti {
namespace {

// Whichever of these comes first. None has more than three arguments.
constexpr std::array kNames = {
    "cuptiSubscribe", "cuptiActivityRegisterCallbacks",
    "cuptiActivityRegisterTimestampCallback", "cuptiActivitySetAttribute",
    "cuptiActivityEnable"};
using Function = Result (*)(void*, void*, void*);

std::array<Function, kNames.size()> real_functions;
void (*before_rival)() = nullptr;

template <std::size_t index>
Result forward(void* first, void* second, void* third) {
  before_rival();
  return real_functions[index](first, second, third);
}

template <std::size_t... indices>
std::array<Function, kNames.size()> forwarders(
    std::index_sequence<indices...> /*unused*/) {
  return {forward<indices>...};
}

}  // namespace

void watch_for_rivals(void* cupti_handle, void (*give_way)()) {
  static bool watching = false;
  if (watching) return;
  before_rival = give_way;
  const auto ours = forwarders(std::make_index_sequence<kNames.size()>());
  std::vector<Import> imports;
  for (std::size_t i = 0; i < kNames.size(); ++i) {
    real_functions[i] =
        reinterpret_cast<Function>(::dlsym(cupti_handle, kNames[i]));
    if (real_functions[i] != nullptr) {
      imports.push_back({kNames[i], reinterpret_cast<void*>(ours[i])});
    }
  }
  for (const std::string& path : loaded_objects("libtorch_cpu")) {
    redirect_imports(path, imports);
    watching = true;
  }
}

}  // namespace gpuprof::agent::cupti
