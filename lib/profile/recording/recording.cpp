#include "lib/profile/recording/recording.h"

#include <array>

namespace gpuprof::profile {
namespace {

constexpr auto kTriggerNames = std::to_array<std::string_view>(
    {"unknown", "stall", "slowdown", "memory", "death", "gpu_error"});

}  // namespace

Trigger to_trigger(int number) {
  return static_cast<std::size_t>(number) < kTriggerNames.size()
             ? static_cast<Trigger>(number)
             : Trigger::kUnknown;
}

std::string_view name_of(Trigger trigger) {
  return kTriggerNames[static_cast<std::size_t>(trigger)];
}

}  // namespace gpuprof::profile
