// Training steps, and what the slow ones did differently. docs/findings.md says
// how they are found.
#pragma once

#include "lib/analysis/evidence/blame.h"

namespace gpuprof::analysis {

struct Step {
  Nanos start = 0;
  Nanos end = 0;
  bool slow = false;

  Nanos duration() const { return end - start; }
};

// Of one process.
struct Steps {
  std::uint32_t thread = 0;
  std::vector<Step> steps = {};  // Whole ones only, in order.
  // Steps were seen, but come too fast for the samples to tell them apart.
  bool too_short = false;
  // Steps cannot be told, but backward passes can. With accumulated gradients,
  // a step has several. Their times are from the end of one to the end of the
  // next.
  std::size_t passes = 0;
  Nanos median_pass = 0;
  // Neither of those: they were seen, but too little of them to count.
  bool is_unclear = false;
  bool sampled = false;  // So each time is good to about one period.
  Nanos median = 0;
  // By the optimizer's counter, which only the recorder reads.
  std::int64_t counted = 0;
  Nanos counted_median = 0;
  // What a slow step has more of than another, on average; largest first.
  std::vector<Share> excess = {};
};

// For each process in view that shows any sign of steps.
std::vector<Steps> find_steps(const Evidence& evidence);

}  // namespace gpuprof::analysis
