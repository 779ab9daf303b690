#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "lib/os/proc/process.h"
#include "proto/capture.pb.h"

namespace gpuprof::usage {

// Reads processes' use of CPUs and memory. Counting pages takes long, and waits
// for a lock that the process may never release. So the readings are taken on a
// detached thread, "usage". The object itself belongs to the sampling thread.
class UsageMonitor {
 public:
  struct Readings {
    std::vector<v1::Usage> usage;
    std::vector<v1::PageCount> page_counts;
  };

  // It reads nothing before `opens`. `max_pause` is as in Options.
  UsageMonitor(Nanos opens, Nanos period, double max_pause);
  UsageMonitor(const UsageMonitor&) = delete;
  UsageMonitor& operator=(const UsageMonitor&) = delete;
  ~UsageMonitor();

  void add_process(std::uint32_t id, const os::Process& process);
  void remove_process(std::uint32_t id);

  // Asks for a last round, and waits a moment for it.
  void finish();

  // Those since the last call.
  Readings take_readings();

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
  double max_pause_;
};

}  // namespace gpuprof::usage
