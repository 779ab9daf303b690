// The times that a view covers, on one clock for all of its captures.
#pragma once

#include "cli/analysis/view.h"

namespace gpuprof::diff {

struct Period {
  Nanos start = 0;
  Nanos end = 0;
};

// What puts a thread's times on that clock.
Nanos offset_of(const analysis::Profile& profile,
                const analysis::Thread& thread);

bool is_trace(const analysis::Profile& profile);

// In order, without overlap, and without the times that were not sampled.
std::vector<Period> observed_time(const analysis::View& view);

// Samples of uneven weight tell as much as fewer even ones of this weight.
double effective_tick(const analysis::Profile& profile,
                      const std::vector<Period>& observed);

struct Steps {
  std::vector<Period> periods;  // In order, without overlap.
  const analysis::Thread* thread = nullptr;
};

// Each from its start to that of the next.
Steps whole_steps(const analysis::View& view);

}  // namespace gpuprof::diff
