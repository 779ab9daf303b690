// Finds the times in which a thread was in some part of its program, and tells
// whether its samples were dense enough to have seen every one.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "lib/analysis/query/model.h"
#include "lib/os/clock.h"

namespace gpuprof::analysis {

// A thread was seen with one stack: in a run of samples, or in a launch.
struct Sighting {
  Nanos start = 0;
  Nanos end = 0;
  StackId stack = kEmptyStack;
  std::uint32_t samples = 0;
};

struct Episode {
  Nanos start = 0;
  Nanos end = 0;
  std::uint32_t samples = 0;
  std::uint32_t samples_before =
      0;  // Since the last one. Zero if it was under way.
  bool ended = false;
};

std::vector<Episode> find_episodes(std::span<const Sighting> sightings,
                                   const std::function<bool(StackId)>& is_in);

// Whether episodes and the times between them are long enough that none is
// likely to have fallen between two samples.
bool are_resolved(std::span<const Episode> episodes);

}  // namespace gpuprof::analysis
