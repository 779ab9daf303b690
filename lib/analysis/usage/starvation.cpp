#include "lib/analysis/usage/starvation.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>

#include "lib/analysis/usage/cpu_use.h"
#include "lib/base/text.h"
#include "lib/frameworks/names.h"
#include "lib/profile/family.h"

namespace gpuprof::analysis {
namespace {

using frameworks::ThreadPool;
using Starved = CpuStarvation::Cause;

constexpr Nanos kMinCpuWindow = 900 * kMillisecond;
constexpr double kMinQueuedShare = 0.25;
constexpr double kMinThrottledShare = 0.15;
// Threads for each CPU. A few more than CPUs cost little, and are common.
constexpr double kCrowded = 1.75;
constexpr double kOvercrowded = 3;
// A GPU this busy loses nothing by its host's delays.
constexpr double kBusyGpu = 0.85;

// What one thread's samples show.
struct ThreadWork {
  double sampled = 0;  // In seconds.
  double running = 0;  // On a CPU, or queued for one.
  bool has_python = false;
  ThreadPool pool = ThreadPool::kOther;
};

std::vector<ThreadWork> work_by_thread(const Profile& profile) {
  std::vector<ThreadWork> threads(profile.threads.size());
  for (const Cell& cell : profile.cells) {
    ThreadWork& thread = threads[cell.thread];
    const double time = to_seconds(static_cast<Nanos>(cell.time_ns));
    thread.sampled += time;
    if (profile.states[cell.state].activity == Activity::kRunning) {
      thread.running += time;
    }
    if (thread.has_python) continue;
    thread.has_python =
        profile.stacks.innermost(cell.stack, [&thread](const Frame& frame) {
          if (thread.pool == ThreadPool::kOther) {
            thread.pool = frameworks::thread_pool_of(base_name(frame.library));
          }
          return frame.kind == Frame::Kind::kPython;
        }) != nullptr;
  }
  return threads;
}

class StarvationDetector {
 public:
  explicit StarvationDetector(const Evidence& evidence)
      : evidence_(evidence), profile_(evidence.profile()) {}

  std::optional<CpuStarvation> by_quota(const CpuGroup& group);
  std::optional<CpuStarvation> by_cpus(const CpuGroup& group);

 private:
  const ThreadWork& work(std::uint32_t thread) {
    if (work_.empty()) work_ = work_by_thread(profile_);
    return work_[thread];
  }
  std::optional<CpuStarvation::PoolThreads> surplus_threads(
      const CpuGroup& group, double cpus);
  std::size_t busy_workers(const CpuGroup& group) const;

  const Evidence& evidence_;
  const Profile& profile_;
  std::vector<ThreadWork> work_;  // Most captures never need it.
};

std::optional<CpuStarvation::PoolThreads> StarvationDetector::surplus_threads(
    const CpuGroup& group, double cpus) {
  constexpr double kMinBusyShare = 0.02;
  std::map<ThreadPool, double> running_by_pool;
  double in_pools = 0;
  double all = 0;
  // In seconds, so that threads that come and go count as those at one time.
  double threads = 0;
  double processes = 0;
  for (const std::size_t process : group.processes) {
    double longest = 0;
    for (const std::uint32_t thread : evidence_.threads(process)) {
      const ThreadWork& one = work(thread);
      all += one.running;
      if (one.has_python || one.running <= kMinBusyShare * one.sampled ||
          (one.pool == ThreadPool::kOther &&
           frameworks::is_communication_thread(
               profile_.threads[thread].name))) {
        continue;
      }
      running_by_pool[one.pool] += one.running;
      in_pools += one.running;
      threads += one.sampled;
      longest = std::max(longest, one.sampled);
    }
    processes += longest;
  }
  if (in_pools <= all / 4) return std::nullopt;

  double sampled = 0;
  for (const std::size_t process : group.processes) {
    for (const std::uint32_t thread : evidence_.threads(process)) {
      sampled = std::max(sampled, work(thread).sampled);
    }
  }
  const ThreadPool pool = largest(running_by_pool).first;
  const double count = std::round((threads + processes) / sampled);
  // These two wait for each other's threads all the time. Other pools may not.
  const double least = pool == ThreadPool::kOther ? kOvercrowded : kCrowded;
  if (count < least * std::ceil(cpus)) return std::nullopt;
  return CpuStarvation::PoolThreads{
      pool, static_cast<std::size_t>(count),
      static_cast<std::size_t>(std::max(1.0, std::round(processes / sampled)))};
}

// Zero unless they make up most of what was asked of the CPUs.
std::size_t StarvationDetector::busy_workers(const CpuGroup& group) const {
  double wanted = 0;
  double lifetimes = 0;
  for (const std::size_t index : group.processes) {
    const Process& process = profile_.processes[index];
    if (process.role != capture::kDataLoaderWorker) continue;
    const Usage& usage = process.usage;
    wanted += to_seconds(usage.cpu().value_or(0) + usage.queued().value_or(0));
    lifetimes += to_seconds(usage.duration());
  }
  if (wanted < to_seconds(group.cpu + group.queued) / 2) return 0;
  return static_cast<std::size_t>(
      std::round(lifetimes / to_seconds(group.window)));
}

std::optional<CpuStarvation> StarvationDetector::by_quota(
    const CpuGroup& group) {
  const double quota = group.usage->cpu_quota.value_or(0);
  // If it used much less, others in its cgroup have used up the quota.
  if (group.throttled() < kMinThrottledShare || group.used() < quota / 2) {
    return std::nullopt;
  }
  return CpuStarvation{.cause = Starved::kQuota,
                       .is_severe = true,
                       .quota = quota,
                       .pools = surplus_threads(group, quota)};
}

std::optional<CpuStarvation> StarvationDetector::by_cpus(
    const CpuGroup& group) {
  const Usage& usage = *group.usage;
  const auto cpus = static_cast<double>(usage.cpus.size());
  const double crowding = group.wanted() / cpus;
  // Short bursts of many threads leave the CPUs idle most of the time.
  if (crowding < 1.25 || group.used() < group.idle()) return std::nullopt;

  CpuStarvation starvation{.pools = surplus_threads(group, cpus)};
  // Other load keeps threads waiting longer, and so makes more of them wait.
  const bool fills_its_cpus = group.used() >= 0.7 * cpus;
  if (fills_its_cpus && usage.host_cpus > usage.cpus.size() &&
      group.idle_elsewhere() >= 0.5) {
    starvation.host_cpus = usage.host_cpus;
  }
  if (starvation.pools) {
    starvation.is_severe =
        static_cast<double>(starvation.pools->count) >= kOvercrowded * cpus;
    return starvation;
  }
  if (starvation.host_cpus && crowding >= kCrowded) {
    starvation.cause = Starved::kAffinity;
    starvation.is_severe = usage.cpus.size() == 1 || crowding >= kOvercrowded;
    return starvation;
  }
  starvation.cause = Starved::kWorkers;
  starvation.workers = busy_workers(group);
  if (fills_its_cpus && crowding >= kOvercrowded &&
      static_cast<double>(starvation.workers) >= kOvercrowded * cpus) {
    return starvation;
  }
  return std::nullopt;
}

bool keeps_gpus_busy(const Profile& profile, const CpuGroup& group) {
  bool has_gpu = false;
  for (const Gpu& gpu : profile.gpus) {
    if (!std::ranges::binary_search(group.processes, gpu.process)) continue;
    has_gpu = true;
    const double busy = gpu.time.events > 0
                            ? to_seconds(gpu.time.span - gpu.time.idle -
                                         gpu.time.exposed_communication()) /
                                  to_seconds(group.window)
                            : gpu.use.utilization_percent.value_or(0) / 100;
    // NVML counts a rank's wait in a collective as work.
    const bool may_only_wait =
        gpu.time.events == 0 && profile.processes[gpu.process].rank;
    if (busy < kBusyGpu || may_only_wait) return false;
  }
  return has_gpu;
}

// Those in view, the busiest first. Helpers only if there are no others.
std::vector<const Process*> affected_by(const View& view,
                                        const CpuGroup& group) {
  std::vector<const Process*> affected;
  for (const std::size_t index : group.processes) {
    const Process& process = view.profile().processes[index];
    if (view.is_selected(process)) affected.push_back(&process);
  }
  const auto helps = [](const Process* one) { return is_helper(*one); };
  if (!std::ranges::all_of(affected, helps)) std::erase_if(affected, helps);
  std::ranges::stable_sort(affected, std::greater(), [](const Process* one) {
    return one->usage.cpu().value_or(0) + one->usage.queued().value_or(0);
  });
  return affected;
}

// The part of the window in which its threads stood in the queue.
Nanos time_lost(const CpuGroup& group, const CpuStarvation& starvation) {
  const double short_of_cpus =
      starvation.cause == Starved::kQuota
          ? std::min(group.throttled(), group.queued_share())
          : group.queued_share() * group.used() / (group.used() + group.idle());
  return static_cast<Nanos>(short_of_cpus * static_cast<double>(group.window));
}

}  // namespace

std::vector<Finding> starvation_findings(const Evidence& evidence) {
  const Profile& profile = evidence.profile();
  StarvationDetector detector(evidence);
  std::vector<std::pair<Finding, std::vector<const Process*>>> found;
  std::set<std::size_t> throttled;
  const auto is_worth_a_look = [&](const CpuGroup& group) {
    return group.window >= kMinCpuWindow && group.cpu > 0 &&
           group.queued_share() >= kMinQueuedShare &&
           std::ranges::none_of(
               group.processes,
               [&](std::size_t one) { return throttled.contains(one); }) &&
           !keeps_gpus_busy(profile, group);
  };
  const auto add = [&](const CpuGroup& group, CpuStarvation starvation) {
    std::vector<const Process*> affected = affected_by(evidence.view(), group);
    if (affected.empty()) return;
    starvation.cpu = group.cpu;
    starvation.queued = group.queued;
    starvation.cpus = group.usage->cpus.size();
    Finding finding{starvation};
    finding.process = affected.front();
    finding.lost = time_lost(group, starvation);
    finding.whole = group.window;
    finding.blames_process = affected.size() == 1;
    found.emplace_back(std::move(finding), std::move(affected));
  };
  for (const CpuGroup& group : groups_by_quota(profile)) {
    if (!is_worth_a_look(group)) continue;
    if (const auto starvation = detector.by_quota(group)) {
      add(group, *starvation);
      throttled.insert(group.processes.begin(), group.processes.end());
    }
  }
  for (const CpuGroup& group : groups_by_affinity(profile)) {
    if (!is_worth_a_look(group)) continue;
    if (const auto starvation = detector.by_cpus(group))
      add(group, *starvation);
  }

  // Groups overlap, and the hosts of a job mostly have the same fault.
  std::ranges::stable_sort(found, std::greater(),
                           [](const auto& one) { return one.first.lost; });
  std::vector<Finding> findings;
  std::map<Starved, std::size_t> by_cause;
  std::set<const Process*> told;
  for (auto& [finding, affected] : found) {
    const std::size_t told_before = told.size();
    told.insert(affected.begin(), affected.end());
    if (told.size() == told_before) continue;
    const auto [first, added] = by_cause.try_emplace(
        std::get<CpuStarvation>(finding.details).cause, findings.size());
    if (added) {
      findings.push_back(std::move(finding));
    } else {
      findings[first->second].other_processes += told.size() - told_before;
    }
  }
  return findings;
}

}  // namespace gpuprof::analysis
