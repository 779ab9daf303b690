#include "lib/analysis/usage/cpu_use.h"

#include <algorithm>
#include <map>
#include <set>

#include "lib/profile/time_limits.h"

namespace gpuprof::analysis {
namespace {

// A crafted capture could have as many as it has processes.
constexpr std::size_t kMaxAffinities = 512;

// Those that have readings, by capture.
std::map<std::size_t, std::vector<std::size_t>> measured_processes(
    const Profile& profile) {
  std::map<std::size_t, std::vector<std::size_t>> by_capture;
  for (std::size_t i = 0; i < profile.processes.size(); ++i) {
    const Process& process = profile.processes[i];
    if (process.usage.cpu() && !process.usage.cpus.empty()) {
      by_capture[process.capture].push_back(i);
    }
  }
  return by_capture;
}

template <typename Belongs, typename Defines>
CpuGroup group_of(const Profile& profile,
                  const std::vector<std::size_t>& candidates, Belongs belongs,
                  Defines defines) {
  CpuGroup group;
  Nanos from = kLongestTime;
  Nanos to = 0;
  for (const std::size_t index : candidates) {
    const Usage& usage = profile.processes[index].usage;
    if (!belongs(usage)) continue;
    group.processes.push_back(index);
    group.cpu = bounded(group.cpu + usage.cpu().value_or(0));
    group.queued = bounded(group.queued + usage.queued().value_or(0));
    from = std::min(from, usage.readings.front().time);
    to = std::max(to, usage.readings.back().time);
    if (defines(usage) && (group.usage == nullptr ||
                           usage.duration() > group.usage->duration())) {
      group.usage = &usage;
    }
  }
  group.window = to - from;
  return group;
}

}  // namespace

std::vector<CpuGroup> groups_by_affinity(const Profile& profile) {
  std::vector<CpuGroup> groups;
  for (const auto& [capture, processes] : measured_processes(profile)) {
    std::set<std::vector<std::uint16_t>> seen;
    for (const std::size_t index : processes) {
      const std::vector<std::uint16_t>& cpus =
          profile.processes[index].usage.cpus;
      if (seen.size() == kMaxAffinities || !seen.insert(cpus).second) continue;
      groups.push_back(group_of(
          profile, processes,
          [&](const Usage& one) {
            return std::ranges::includes(cpus, one.cpus);
          },
          [&](const Usage& one) { return one.cpus == cpus; }));
    }
  }
  return groups;
}

std::vector<CpuGroup> groups_by_quota(const Profile& profile) {
  std::vector<CpuGroup> groups;
  for (const auto& [capture, processes] : measured_processes(profile)) {
    std::map<std::uint64_t, std::vector<std::size_t>> by_owner;
    for (const std::size_t index : processes) {
      const Usage& usage = profile.processes[index].usage;
      if (usage.cpu_quota) by_owner[usage.quota_owner].push_back(index);
    }
    const auto any = [](const Usage& /*usage*/) { return true; };
    for (const auto& [owner, members] : by_owner) {
      groups.push_back(group_of(profile, members, any, any));
    }
  }
  return groups;
}

bool suffers_from_other_load(const CpuGroup& group) {
  const auto cpus = static_cast<double>(group.usage->cpus.size());
  const double others = cpus - group.idle() - group.used();
  return group.usage->knows_idle && group.throttled() < 0.05 &&
         group.idle() < cpus / 10 && others >= cpus / 4;
}

std::optional<double> spare_cpus(const Profile& profile,
                                 const Process& process) {
  const Usage& usage = process.usage;
  const std::optional<Nanos> idle = usage.idle();
  if (!idle) return std::nullopt;
  const double spare = to_seconds(*idle) / to_seconds(usage.duration());
  if (!usage.cpu_quota) return spare;
  double left = *usage.cpu_quota;
  for (const Process& other : profile.processes) {
    if (other.capture == process.capture &&
        other.usage.quota_owner == usage.quota_owner) {
      left -= to_seconds(other.usage.cpu().value_or(0)) /
              to_seconds(usage.duration());
    }
  }
  return std::clamp(left, 0.0, spare);
}

}  // namespace gpuprof::analysis
