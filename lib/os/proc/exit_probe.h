#pragma once

#include <optional>

#include "lib/os/proc/process.h"

namespace gpuprof::os {

// Learns how a process ends that is not our child, without tracing it.
class ExitProbe {
 public:
  // The process must not have been waited for yet.
  explicit ExitProbe(const Process& process);

  const Process& process() const { return process_; }

  // As wait() gives it. Before Linux 6.15, it is known only from when the
  // process begins to exit until its parent has waited for it.
  std::optional<int> wait_status() const;

 private:
  Process process_;
  Fd pidfd_;
};

}  // namespace gpuprof::os
