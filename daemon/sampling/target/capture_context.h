#pragma once

#include <atomic>
#include <memory>

#include "daemon/sampling/address_space.h"
#include "daemon/sampling/bpf/bpf_copier.h"
#include "daemon/sampling/locals/locals_reader.h"
#include "daemon/sampling/options.h"
#include "daemon/sampling/target/label_reader.h"
#include "lib/os/proc/freezer.h"
#include "lib/os/ptrace/thread_stopper.h"

namespace gpuprof::sampling {

// What the targets of one capture share. It belongs to the sampling thread. A
// target is made on another, where it uses only `modules` and `last_id`.
struct CaptureContext {
  const Options& options;
  const std::unique_ptr<BpfCopier> copier;  // Null unless it samples with BPF.
  os::ThreadStopper stopper = {};
  os::Freezer freezer = {};
  LabelReader labels = {};
  int targets = 0;
  std::uint64_t births = 0;  // Rises when a thread may have been born.
  std::int64_t locals_bytes_left = kLocalsBytes;

  ModuleCache modules = {};
  std::atomic<std::uint32_t> last_id = 0;  // Of processes and threads.
};

}  // namespace gpuprof::sampling
