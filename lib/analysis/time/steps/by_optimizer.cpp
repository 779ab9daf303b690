#include "lib/analysis/time/steps/by_optimizer.h"

#include <set>

namespace gpuprof::analysis {
namespace {

std::ptrdiff_t passes_before(std::span<const Episode> passes,
                             const Episode& episode) {
  return std::ranges::upper_bound(passes, episode.start, {}, &Episode::start) -
         passes.begin();
}

// Whether the optimizer was seen after two backward passes in a row. That rules
// out gradient accumulation, so each pass is one step.
bool steps_after_each(std::span<const Episode> passes,
                      std::span<const Episode> optimizer) {
  return std::ranges::adjacent_find(
             optimizer, [&](const Episode& first, const Episode& second) {
               return passes_before(passes, first) + 1 ==
                      passes_before(passes, second);
             }) != optimizer.end();
}

// Keeps the last optimizer call after each backward pass, since one line may
// step several optimizers in a loop.
std::vector<Episode> last_after_each(std::span<const Episode> passes,
                                     std::span<const Episode> optimizer) {
  std::vector<Episode> kept;
  for (const Episode& episode : optimizer) {
    if (!kept.empty() &&
        passes_before(passes, kept.back()) == passes_before(passes, episode)) {
      kept.pop_back();
    }
    kept.push_back(episode);
  }
  return kept;
}

bool has_one_backward_line(const Evidence& evidence, const Observations& seen) {
  std::set<const Frame*> callers;
  for (const Sighting& sighting : seen.sightings) {
    const StackFacts& facts = evidence.facts(sighting.stack);
    if (facts.in_backward) callers.insert(facts.step_caller);
  }
  return callers.size() == 1;
}

// A job may step several optimizers, from several lines. One line ends a step.
const Frame* last_optimizer_line(const Evidence& evidence,
                                 const Observations& seen) {
  std::map<const Frame*, std::size_t> calls;
  const Frame* last = nullptr;
  bool was_in = false;
  for (const Sighting& sighting : seen.sightings) {
    const StackFacts& facts = evidence.facts(sighting.stack);
    if (facts.in_optimizer && (!was_in || facts.step_caller != last)) {
      ++calls[last = facts.step_caller];
    }
    was_in = facts.in_optimizer;
  }
  const Frame* latest = nullptr;
  for (const auto& [line, count] : calls) {
    const bool is_regular = count + 1 >= largest(calls).second;
    if (line != nullptr && is_regular &&
        (latest == nullptr || line->line > latest->line)) {
      latest = line;
    }
  }
  return latest;
}

}  // namespace

std::vector<Episode> backward_passes(const Evidence& evidence,
                                     const Observations& seen) {
  return find_episodes(seen.sightings, [&](StackId stack) {
    return evidence.facts(stack).in_backward;
  });
}

std::vector<Step> steps_by_optimizer(const Evidence& evidence,
                                     const Observations& seen) {
  const Frame* last_line = last_optimizer_line(evidence, seen);
  const auto optimizer = find_episodes(seen.sightings, [&](StackId stack) {
    const StackFacts& facts = evidence.facts(stack);
    return facts.in_optimizer && facts.step_caller == last_line;
  });
  const auto passes = backward_passes(evidence, seen);
  if (seen.resolves(optimizer)) {
    const bool knows_passes = seen.resolves(passes);
    return between(
        knows_passes ? last_after_each(passes, optimizer) : optimizer, true);
  }
  // The optimizer often falls between two samples, where backward() does not.
  return seen.resolves(passes) && steps_after_each(passes, optimizer) &&
                 has_one_backward_line(evidence, seen)
             ? between(passes, true)
             : std::vector<Step>();
}

}  // namespace gpuprof::analysis
