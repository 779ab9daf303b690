#pragma once

#include "lib/analysis/time/episodes.h"
#include "lib/analysis/time/steps.h"

namespace gpuprof::analysis {

// What one thread was seen to do, by its samples or by its launches.
struct Observations {
  std::vector<Sighting> sightings;
  bool is_exact = false;  // Nothing happened between two of them.

  bool resolves(std::span<const Episode> episodes) const {
    return is_exact ? episodes.size() >= 2 : are_resolved(episodes);
  }
};

// The times from each episode's end, or start, to that of the next.
inline std::vector<Step> between(std::span<const Episode> episodes,
                                 bool by_ends) {
  std::vector<Step> steps;
  std::optional<Nanos> last;
  for (const Episode& episode : episodes) {
    if (by_ends ? !episode.ended : episode.samples_before == 0) continue;
    const Nanos boundary = by_ends ? episode.end : episode.start;
    if (last) steps.push_back({*last, boundary});
    last = boundary;
  }
  return steps;
}

}  // namespace gpuprof::analysis
