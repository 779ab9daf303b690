// Puts a straggler into words: what it costs, at which line, and what to try.
#pragma once

#include "lib/analysis/findings.h"

namespace gpuprof::analysis {

struct Straggler {
  const Rank* rank = nullptr;
  double cost = 0;  // A share of the time.
  Difference top = {};
  bool is_slow_everywhere = false;
};

// For those with one cause, the worst first.
Finding finding_of(const RankEvidence& evidence,
                   std::span<const Straggler> alike,
                   std::span<const Rank* const> others, const Rank& median);

}  // namespace gpuprof::analysis
