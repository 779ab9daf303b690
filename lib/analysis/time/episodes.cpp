#include "lib/analysis/time/episodes.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

namespace gpuprof::analysis {
namespace {

// A loop much faster than the sampler gives runs of samples too, as a tossed
// coin does. This bounds the logarithm of the chance that runs are as long as
// these, if each goes on with the probability `stay`. Empty if many are single.
std::optional<double> log_chance(std::vector<std::uint32_t> runs, double stay) {
  std::ranges::sort(runs);
  const std::uint32_t quartile = runs[runs.size() / 4];
  if (quartile < 2) return std::nullopt;
  const auto count = static_cast<double>(runs.size());
  const double seen = static_cast<double>(runs.end() - std::ranges::lower_bound(
                                                           runs, quartile)) /
                      count;
  const double log_expected = (quartile - 1) * std::log(stay);
  if (std::log(seen) <= log_expected) return 0;
  // Chernoff's bound.
  double divergence = seen * (std::log(seen) - log_expected);
  if (seen < 1) {
    divergence +=
        (1 - seen) * std::log((1 - seen) / (1 - std::exp(log_expected)));
  }
  return -count * divergence;
}

}  // namespace

std::vector<Episode> find_episodes(std::span<const Sighting> sightings,
                                   const std::function<bool(StackId)>& is_in) {
  std::vector<Episode> episodes;
  std::uint32_t outside = 0;
  for (const Sighting& sighting : sightings) {
    if (!is_in(sighting.stack)) {
      if (!episodes.empty()) episodes.back().ended = true;
      outside += sighting.samples;
      continue;
    }
    if (episodes.empty() || episodes.back().ended) {
      episodes.push_back({.start = sighting.start, .samples_before = outside});
      outside = 0;
    }
    episodes.back().end = sighting.end;
    episodes.back().samples += sighting.samples;
  }
  return episodes;
}

bool are_resolved(std::span<const Episode> episodes) {
  constexpr double kLargestChance = 1e-3;
  std::vector<std::uint32_t> inside;
  std::vector<std::uint32_t> between;
  for (std::size_t i = 0; i < episodes.size(); ++i) {
    if (episodes[i].ended && episodes[i].samples_before > 0) {
      inside.push_back(episodes[i].samples);
    }
    if (i > 0) between.push_back(episodes[i].samples_before);
  }
  if (inside.empty() || between.empty()) return false;
  const auto mean = [](const std::vector<std::uint32_t>& runs) {
    return std::accumulate(runs.begin(), runs.end(), 0.0) /
           static_cast<double>(runs.size());
  };
  const double share = mean(inside) / (mean(inside) + mean(between));
  const auto of_inside = log_chance(inside, share);
  const auto of_between = log_chance(between, 1 - share);
  return of_inside && of_between &&
         *of_inside + *of_between < std::log(kLargestChance);
}

}  // namespace gpuprof::analysis
