// Explains a time in which a thread stood still, and makes findings of such
// times.
#pragma once

#include <span>
#include <vector>

#include "lib/analysis/evidence/blame.h"
#include "lib/analysis/findings/finding.h"

namespace gpuprof::analysis {

// What the thread did for most of that time.
struct Standstill {
  Stall::Occurrence when;
  Blame blame = {};
  const State* state = nullptr;
  const Span* longest = nullptr;  // Of the spans with that state.

  // Rather than computing what its own line asks for.
  bool is_held_up() const {
    return state->activity != Activity::kRunning || blame.cause == Cause::kGc;
  }
};

// `spans` are the thread's own, in a row, and not empty.
Standstill explain(const Evidence& evidence, std::uint32_t thread,
                   std::span<const Span> spans);

// One for each cause and line. `blank` has what they share.
std::vector<Finding> findings_by_line(const Evidence& evidence,
                                      std::uint32_t thread,
                                      std::span<const Standstill> standstills,
                                      const Stall& blank);

}  // namespace gpuprof::analysis
