#include "lib/analysis/time/phases/phase_findings.h"

namespace gpuprof::analysis {
namespace {

// A capture with one turn may have met a rare one by chance, so it needs more.
struct PhaseLimits {
  Phase phase;
  double repeated;
  double once;
};
constexpr std::array kPhaseLimits = {
    PhaseLimits{Phase::kCheckpoint, 0.15, 0.25},
    PhaseLimits{Phase::kEvaluation, 0.30, 0.50}};
constexpr Nanos kMinPhaseTime = 300 * kMillisecond;

// Whether the thread trained after the phase. One that ends the job costs
// nothing that a setting could save.
bool trains_after(const Evidence& evidence, std::uint32_t thread, Phase phase) {
  bool was_in = false;
  return std::ranges::any_of(evidence.spans(thread), [&](const Span& span) {
    const Phase now = evidence.facts(span).phase;
    was_in = was_in || now == phase;
    return was_in && is_training(now);
  });
}

}  // namespace

Detected phase_findings(const Evidence& evidence,
                        std::span<const LoopPhases> loops) {
  const Profile& profile = evidence.profile();
  Detected detected;
  for (const LoopPhases& loop : loops) {
    const Thread& thread = profile.threads[loop.thread];
    const Process& process = profile.processes[thread.process];
    for (const auto& [phase, repeated, once] : kPhaseLimits) {
      const PhaseTime& time = loop[phase];
      if (time.time < kMinPhaseTime) continue;
      const double share = to_seconds(time.time) / to_seconds(loop.whole);
      // Without training, evaluating may be all that the job is for.
      if (share < repeated ||
          (loop.training() == 0 &&
           time.framework == frameworks::Framework::kNone)) {
        continue;
      }
      if (time.turns < 2 &&
          (share < once || !trains_after(evidence, loop.thread, phase))) {
        detected.withheld.push_back(
            {.reason = phase == Phase::kCheckpoint
                           ? Withheld::Reason::kOneCheckpoint
                           : Withheld::Reason::kOneEvaluation,
             .process = &process,
             .time = time.time});
        continue;
      }
      const PhaseCost cost{{.thread = &thread}, time.turns, time.framework};
      detected.findings.push_back(
          {.details = phase == Phase::kCheckpoint
                          ? FindingDetails(Checkpoints{cost})
                          : FindingDetails(Evaluations{cost}),
           .place = largest(time.starts).first,
           .process = &process,
           .lost = time.time,
           .whole = loop.whole});
    }
  }
  return detected;
}

}  // namespace gpuprof::analysis
