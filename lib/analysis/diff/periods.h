// The times that a view covers, on one clock for all of its captures.
#pragma once

#include "lib/analysis/query/view.h"

namespace gpuprof::diff {

struct Period {
  Nanos start = 0;
  Nanos end = 0;
};

// What puts a thread's times on that clock.
Nanos offset_of(const profile::Profile& profile, const profile::Thread& thread);

bool is_trace(const profile::Profile& profile);

// In order, without overlap, and without the times that were not sampled.
std::vector<Period> observed_time(const analysis::View& view);

// Samples of uneven weight tell as much as fewer even ones of this weight.
double effective_tick(const profile::Profile& profile,
                      const std::vector<Period>& observed);

struct Steps {
  std::vector<Period> periods;  // In order, without overlap.
  const profile::Thread* thread = nullptr;
};

// Each from its start to that of the next.
Steps whole_steps(const analysis::View& view);

}  // namespace gpuprof::diff
