#include "lib/analysis/time/phases/phase_time.h"

#include <utility>

#include "lib/frameworks/names.h"
#include "lib/profile/family.h"

namespace gpuprof::analysis {
namespace {

LoopPhases phases_of_thread(const Evidence& evidence, std::uint32_t thread) {
  LoopPhases loop{thread};
  if (std::ranges::all_of(evidence.spans(thread), [&](const Span& span) {
        return evidence.facts(span).phase == Phase::kOther;
      })) {
    return loop;
  }
  std::array<bool, frameworks::kPhases> is_counted = {};
  for (const Span& span : evidence.spans(thread)) {
    const StackFacts& facts = evidence.facts(span);
    // That is start-up, and no part of a step.
    if (facts.cause == Cause::kImport) continue;
    const auto index = static_cast<std::size_t>(facts.phase);
    PhaseTime& phase = loop.phases[index];
    const Nanos duration = span.end - span.start;
    loop.whole += duration;
    phase.time += duration;
    phase.starts[facts.phase_start] += duration;
    phase.places[facts.place] += duration;
    phase.framework = std::max(phase.framework, facts.framework);
    if (is_training(facts.phase)) is_counted = {};
    if (!std::exchange(is_counted[index], true)) ++phase.turns;
  }
  return loop;
}

Nanos model_time(const LoopPhases& loop) {
  return loop.whole - loop[Phase::kOther].time - loop[Phase::kLogging].time;
}

}  // namespace

std::vector<LoopPhases> loop_phases(const Evidence& evidence) {
  const Profile& profile = evidence.profile();
  std::vector<LoopPhases> all;
  for (std::size_t process = 0; process < profile.processes.size(); ++process) {
    const Process& record = profile.processes[process];
    if (!evidence.view().is_selected(record) || is_helper(record)) continue;
    const auto weight = [&](const LoopPhases& loop) {
      return std::pair(loop[Phase::kForward].time > 0 && loop.training() > 0,
                       model_time(loop));
    };
    LoopPhases best;
    for (const std::uint32_t thread : evidence.threads(process)) {
      if (profile.threads[thread].name.starts_with(
              frameworks::kAutogradThread)) {
        continue;
      }
      LoopPhases loop = phases_of_thread(evidence, thread);
      if (weight(loop) > weight(best)) best = std::move(loop);
    }
    if (model_time(best) > 0) all.push_back(std::move(best));
  }
  return all;
}

}  // namespace gpuprof::analysis
