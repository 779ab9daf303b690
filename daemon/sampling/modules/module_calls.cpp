#include "daemon/sampling/modules/module_calls.h"

#include <utility>

namespace gpuprof::sampling {

void ModuleCalls::sight(Readers readers, ModuleCatalog& catalog,
                        Nanos moving_since) {
  constexpr std::size_t kMaxCalls = 256;
  sightings_.clear();
  is_named_ = false;
  generation_ = catalog.generation();
  std::size_t depth = 0;
  for (const auto& reader : readers) {
    for (const cpython::Frame& frame : reader->stack().frames) {
      if (frame.self != 0 && sightings_.size() < kMaxCalls) {
        sightings_.emplace_back(depth, catalog.sight(frame, moving_since));
      }
      ++depth;
    }
  }
}

std::optional<std::size_t> ModuleCalls::name(std::size_t depth,
                                             ModuleCatalog& catalog) {
  if (std::exchange(is_named_, true)) return std::nullopt;
  std::optional<std::size_t> changed;
  std::size_t count = 0;
  for (const auto& [frame, sighting] : sightings_) {
    if (frame >= depth) break;
    const SharedModuleName& name = catalog.name_of(sighting);
    if (!name) continue;
    if (count == calls_.size()) calls_.push_back({frame, nullptr});
    ModuleCall& call = calls_[count++];
    if (call.frame == frame && call.name == name) continue;
    if (!changed) changed = std::min(call.frame, frame);
    call = {frame, name};
  }
  if (!changed && count < calls_.size()) changed = calls_[count].frame;
  calls_.resize(count);
  return changed;
}

}  // namespace gpuprof::sampling
