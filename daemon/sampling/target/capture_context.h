#pragma once

#include "daemon/sampling/address_space.h"
#include "daemon/sampling/options.h"
#include "lib/os/proc/freezer.h"
#include "lib/os/ptrace/thread_stopper.h"

namespace gpuprof::sampling {

// What the targets of one capture share. It belongs to the sampling thread.
struct CaptureContext {
  const Options& options;
  os::ThreadStopper stopper = {};
  os::Freezer freezer = {};
  ModuleCache modules = {};
  int targets = 0;
  std::uint32_t last_id = 0;  // Of processes and threads.
};

}  // namespace gpuprof::sampling
