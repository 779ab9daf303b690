// The kernel's accounts of memory and of time on CPUs.
#pragma once

#include <bitset>
#include <cstdint>
#include <map>
#include <optional>

#include "lib/os/proc/process.h"

namespace gpuprof::os {

struct Residency {
  std::uint64_t rss_bytes = 0;
  std::uint64_t anonymous_bytes = 0;  // The part that is in no file.
};

// From counters, and so without disturbing the process.
std::optional<Residency> read_residency(const Process& process);

struct HostMemory {
  std::uint64_t bytes = 0;
  std::uint64_t free_bytes = 0;  // With what the kernel can reclaim.
};

// Zeros if the kernel does not tell.
HostMemory read_host_memory();

struct PageCount {
  std::uint64_t rss_bytes = 0;
  std::uint64_t private_bytes = 0;  // The part that no other process maps.
};

// Walks the process's page tables. Until that is done, its calls of mmap(),
// munmap() and brk() may have to wait.
std::optional<PageCount> count_pages(const Process& process);

// A process's time on CPUs: that of all its threads, also those that have
// ended. It is the cheapest sign that a process has done anything. For a thread
// that is on a CPU, it lags by up to a tick of the scheduler.
class CpuClock {
 public:
  explicit CpuClock(pid_t pid);

  // It is read by pid, so it counts only if the process is still there
  // afterwards.
  std::optional<Nanos> read() const;

  // Whether it has moved since the last call, or cannot be read.
  bool has_moved();

 private:
  std::optional<clockid_t> clock_;
  std::optional<Nanos> last_;
};

struct ThreadTimes {
  Nanos running = 0;
  Nanos queued =
      0;  // Ready to run. That includes time under a quota's throttle.
};

// Empty if it is gone, or the kernel keeps no such account.
std::optional<ThreadTimes> read_thread_times(const Process& process, pid_t tid);

using CpuSet = std::bitset<4096>;

// Empty if the thread is gone.
CpuSet affinity_of(pid_t tid);

// By the number of each CPU that is online.
std::map<std::size_t, Nanos> read_idle_times();

}  // namespace gpuprof::os
