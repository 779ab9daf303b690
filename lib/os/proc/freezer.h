#pragma once

#include <map>
#include <string>

#include "lib/os/proc/process.h"

namespace gpuprof::os {

// Tells whether a process's cgroup is frozen, as by `docker pause`. Nothing in
// /proc does: its threads look as if they slept wherever they were. For one
// thread.
class Freezer {
 public:
  // Processes of one cgroup share the answer for one `time`.
  bool is_frozen(const Process& process, Nanos time);

 private:
  Nanos time_ = 0;
  std::map<std::string, bool> answers_;  // By Process::cgroups().
};

}  // namespace gpuprof::os
