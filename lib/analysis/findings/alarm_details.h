// The evidence behind findings that only the recorder can make.
#pragma once

#include <vector>

#include "lib/analysis/evidence/stack_facts.h"

namespace gpuprof::analysis {

// A line's share of its thread's time, before an alarm and during it.
struct LineChange {
  const Frame* place = nullptr;
  double before = 0;
  double after = 0;
};

struct AlarmVerdict {
  bool is_confirmed = false;  // Some alarm has no harmless explanation.
  std::vector<LineChange> changes = {};  // In the first alarm.
};

// Steps have become slower than the job's earlier ones.
struct Slowdown {
  const Alarm* alarm = nullptr;
  Cause cause = Cause::kPython;
  // What the finding's place takes of a step. Both are zero if no line stands
  // out.
  Nanos before = 0;
  Nanos after = 0;
  bool waits_for_ranks = false;  // That is where the time goes.
};

// Memory grows steadily, and will reach a limit.
struct MemoryRunningOut {
  const Alarm* alarm = nullptr;
};

// The finding's place is where it was last seen, or raised its exception.
struct Death {
  const Exit* exit = nullptr;
  const Crash* crash = nullptr;  // If its exception was seen.
};

}  // namespace gpuprof::analysis
