// How a training loop's time divides into phases.
#pragma once

#include <array>
#include <map>

#include "lib/analysis/evidence/blame.h"

namespace gpuprof::analysis {

struct PhaseTime {
  Nanos time = 0;
  // At least: the thread trained between any two of them.
  std::uint64_t turns = 0;
  std::map<const Frame*, Nanos> starts =
      {};  // By the line that began the phase.
  std::map<const Frame*, Nanos> places = {};
  frameworks::Framework framework = frameworks::Framework::kNone;
};

// Of one thread.
struct LoopPhases {
  std::uint32_t thread = 0;
  Nanos whole = 0;
  std::array<PhaseTime, frameworks::kPhases> phases = {};

  const PhaseTime& operator[](Phase phase) const {
    return phases[static_cast<std::size_t>(phase)];
  }
  Nanos training() const {
    return (*this)[Phase::kBackward].time + (*this)[Phase::kOptimizer].time;
  }
};

// For each process in view that runs a model, of the thread that does most of
// it.
std::vector<LoopPhases> loop_phases(const Evidence& evidence);

}  // namespace gpuprof::analysis
