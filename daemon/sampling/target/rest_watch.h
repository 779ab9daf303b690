#pragma once

#include <map>
#include <optional>

#include "daemon/sampling/target/target_thread.h"
#include "lib/os/proc/usage.h"

namespace gpuprof::sampling {

// Tells whether any of a process's resting threads has run, without a look at
// each. The process's CPU clock is the sum of its threads' times. So if it has
// risen by just as much as the other threads' times, none has. It needs no
// privileges, and belongs to the sampling thread.
class RestWatch {
 public:
  explicit RestWatch(pid_t pid) : clock_(pid) {}

  // If this says no, the caller must look at every thread before it asks again.
  bool all_rest_on(std::map<pid_t, TargetThread>& threads);

 private:
  os::CpuClock clock_;
  std::optional<Nanos> total_;
  // That of threads which have ended or are unknown, or have run unseen.
  std::optional<Nanos> unexplained_;
};

}  // namespace gpuprof::sampling
