#pragma once

#include <map>
#include <optional>
#include <string>

#include "daemon/usage/page_budget.h"
#include "lib/os/proc/cgroup.h"
#include "lib/os/proc/usage.h"
#include "proto/capture.pb.h"

namespace gpuprof::usage {

// What the readings of one round share.
struct HostRound {
  std::map<std::size_t, Nanos> idle = os::read_idle_times();
  os::HostMemory memory = os::read_host_memory();
  std::map<std::string, os::CgroupLimits> limits =
      {};  // By Process::cgroups().
};

// Takes readings of one process. It keeps no descriptor open, and knows the
// process by its pid and start time. For one thread at a time.
class ProcessMeter {
 public:
  // `max_pause` is the share of its time for which a thread may be held up.
  ProcessMeter(pid_t pid, const os::Stat& stat, double max_pause);

  // These give nothing once the process is gone, and may throw
  // OutOfDescriptors. `before` is the round of the last call, if there was one.
  std::optional<v1::Usage> read(HostRound& round, const HostRound& before);
  std::optional<v1::PageCount> count_pages();

  bool may_count_pages(Nanos time) const {
    return counted_cpu_ns_ != usage_.cpu_ns() &&
           budget_.allows(rss_bytes_, time);
  }
  std::optional<Nanos> last_count() const { return last_count_; }
  bool is_fork() const { return is_fork_; }

 private:
  std::optional<os::Stat> stat_of(const os::Process& process) const;
  bool read_accounts();
  void read_threads(const os::Process& process);
  void add_idle_times(const HostRound& round, const HostRound& before);
  void add_limits(const os::CgroupLimits& limits);

  pid_t pid_;
  os::CpuClock clock_;
  std::int64_t start_ticks_;
  bool is_fork_;
  PageBudget budget_;
  std::optional<Nanos> last_count_;
  std::optional<std::uint64_t> counted_cpu_ns_;  // Its CPU time at that count.
  std::uint64_t rss_bytes_ = 0;

  bool has_read_ = false;
  v1::Usage usage_;  // The last reading, whose sums the next one adds to.
  Nanos first_cpu_time_ = 0;
  Nanos next_accounts_ = 0;  // When to read them, even if it has not run.
  std::string cgroups_;
  std::map<pid_t, os::ThreadTimes> threads_;
  std::map<std::string, Nanos> throttled_;
  os::CpuSet cpus_;
};

}  // namespace gpuprof::usage
