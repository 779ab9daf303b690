#pragma once

#include "lib/profile/traces/trace.h"

namespace gpuprof::profile::traces {

struct Window {
  Nanos start_realtime = 0;
  Nanos duration = 0;
};

// Makes the times count from the first event's start. Events that lie months
// from the others are counted as damaged and removed.
Window rebase_times(Trace& trace);

}  // namespace gpuprof::profile::traces
