// A process's use of CPUs and memory, as the kernel accounts for it. Times
// count from the start of its capture.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "lib/os/clock.h"

namespace gpuprof::profile {

struct UsageReading {
  Nanos time = 0;
  std::uint64_t rss_bytes = 0;
  std::uint64_t anonymous_bytes = 0;  // The part of that which is in no file.

  // Sums since the first reading. These two are over its threads.
  Nanos cpu = 0;
  Nanos queued = 0;
  Nanos throttled = 0;       // Of its whole cgroup, over the CPUs.
  Nanos idle = 0;            // Of the CPUs that it may run on.
  Nanos idle_elsewhere = 0;  // Of the host's others.
};

struct PageCount {
  Nanos time = 0;
  std::uint64_t rss_bytes = 0;
  std::uint64_t private_bytes = 0;
  std::uint64_t faults = 0;  // Minor ones, since it started.
};

// Empty in a dump, a trace, and a capture of version 0.1.0.
struct Usage {
  // Both are in order, and within the time range.
  std::vector<UsageReading> readings = {};
  std::vector<PageCount> page_counts = {};
  std::int64_t page_bytes = 4096;  // Of the host that it ran on.
  // Where false, those sums of the readings are zeros that mean nothing.
  bool knows_queued = false;
  bool knows_throttled = false;
  bool knows_idle = false;

  // As of the last reading.
  std::uint32_t threads = 0;
  std::vector<std::uint16_t> cpus = {};  // Where its busy threads may run.
  std::uint32_t host_cpus = 0;
  std::optional<double> cpu_quota = {};  // In CPUs.
  std::uint64_t quota_owner = 0;  // Equal for those of a host that share it.
  std::optional<std::uint64_t> memory_limit = {};
  std::optional<Nanos> forked_at = {};  // If it has not called exec since.

  // From the first reading to the last.
  Nanos duration() const {
    return readings.empty() ? 0 : readings.back().time - readings.front().time;
  }
  std::optional<Nanos> cpu() const { return total(&UsageReading::cpu, true); }
  std::optional<Nanos> queued() const {
    return total(&UsageReading::queued, knows_queued);
  }
  std::optional<Nanos> throttled() const {
    return total(&UsageReading::throttled, knows_throttled);
  }
  std::optional<Nanos> idle() const {
    return total(&UsageReading::idle, knows_idle);
  }
  std::optional<Nanos> idle_elsewhere() const {
    return total(&UsageReading::idle_elsewhere, knows_idle);
  }

 private:
  std::optional<Nanos> total(Nanos UsageReading::*sum, bool is_known) const {
    if (!is_known || duration() == 0) return std::nullopt;
    return readings.back().*sum;
  }
};

}  // namespace gpuprof::profile
