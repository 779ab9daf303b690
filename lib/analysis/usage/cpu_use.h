// How processes that compete for CPUs have used them.
#pragma once

#include <optional>
#include <vector>

#include "lib/analysis/query/model.h"

namespace gpuprof::analysis {

// Processes of one capture that draw on the same CPUs, or on the same quota.
struct CpuGroup {
  std::vector<std::size_t> processes = {};
  // Of the one that was read longest, among those that define the group.
  const Usage* usage = nullptr;
  Nanos window = 0;
  Nanos cpu = 0;  // These two are sums over threads.
  Nanos queued = 0;

  // Each is an average number of CPUs, or of threads.
  double used() const { return to_seconds(cpu) / to_seconds(window); }
  double wanted() const {
    return to_seconds(cpu + queued) / to_seconds(window);
  }
  double idle() const { return rate_of(usage->idle()); }
  double idle_elsewhere() const { return rate_of(usage->idle_elsewhere()); }
  double throttled() const { return rate_of(usage->throttled()); }

  // Of the time in which threads were ready to run.
  double queued_share() const {
    return queued == 0 ? 0 : to_seconds(queued) / to_seconds(cpu + queued);
  }

 private:
  double rate_of(std::optional<Nanos> time) const {
    return to_seconds(time.value_or(0)) / to_seconds(usage->duration());
  }
};

// A group for each distinct affinity, with all that are confined within it. So
// groups can overlap.
std::vector<CpuGroup> groups_by_affinity(const Profile& profile);
std::vector<CpuGroup> groups_by_quota(const Profile& profile);

// Whether programs outside the capture explain why the group's threads queued.
bool suffers_from_other_load(const CpuGroup& group);

// How many more CPUs the process could have kept busy, within its affinity and
// its quota.
std::optional<double> spare_cpus(const Profile& profile,
                                 const Process& process);

}  // namespace gpuprof::analysis
