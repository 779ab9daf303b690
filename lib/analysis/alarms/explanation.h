#pragma once

#include <span>

#include "lib/analysis/findings/finding.h"
#include "lib/analysis/time/phases/phase_time.h"

namespace gpuprof::analysis {

// Of an alarm.
struct Explanation {
  std::optional<Finding> finding = {};
  bool is_harmless = false;  // As start-up or a checkpoint is.
};

// The thread that the alarm is about and, if that is a rank's, the one that
// drives each other rank. Empty if it was not sampled.
std::vector<std::uint32_t> threads_behind(const Alarm& alarm,
                                          const Evidence& evidence,
                                          std::span<const LoopPhases> loops);

// What puts the alarm's times on the thread's clock. Ranks without a common
// launcher are captures of their own.
Nanos shift_between(const Alarm& alarm, std::uint32_t thread,
                    const Evidence& evidence);

// Whether the thread waited for other ranks then.
bool waits_for_ranks(const Evidence& evidence, const Span& span);

// Whether a job is expected to take such a break from its steps.
inline bool is_routine_break(const StackFacts& facts) {
  return facts.phase == Phase::kEvaluation ||
         facts.phase == Phase::kCheckpoint || facts.cause == Cause::kCompile ||
         facts.cause == Cause::kImport || facts.loader == LoaderPart::kStarting;
}

}  // namespace gpuprof::analysis
