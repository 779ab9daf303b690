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

// What the frames of a stack, or all those of a thread, show.
struct ThreadCode {
  bool has_python = false;
  ThreadPool pool = ThreadPool::kOther;

  void add(const ThreadCode& other) {
    has_python |= other.has_python;
    if (pool == ThreadPool::kOther) pool = other.pool;
  }
};

struct ThreadWork : ThreadCode {
  double sampled = 0;  // In seconds.
  double running = 0;  // On a CPU, or queued for one.
};

std::vector<ThreadWork> work_by_thread(const Profile& profile) {
  const StackTree& stacks = profile.stacks;
  std::vector<ThreadCode> by_stack(stacks.size());
  for (StackId id = 1; id < stacks.size(); ++id) {
    const Frame& frame = stacks.top(id);
    by_stack[id] = by_stack[stacks.caller(id)];
    by_stack[id].add({frame.kind == Frame::Kind::kPython,
                      frameworks::thread_pool_of(base_name(frame.library))});
  }
  std::vector<ThreadWork> threads(profile.threads.size());
  for (const Cell& cell : profile.cells) {
    ThreadWork& thread = threads[cell.thread];
    const double time = to_seconds(static_cast<Nanos>(cell.time_ns));
    thread.sampled += time;
    if (profile.states[cell.state].activity == Activity::kRunning) {
      thread.running += time;
    }
    thread.add(by_stack[cell.stack]);
  }
  return threads;
}

// The sums are in seconds, so that threads that come and go count as those that
// there are at one time.
struct PoolCensus {
  std::map<ThreadPool, double> running = {};
  double all_running = 0;  // Also outside pools.
  double threads = 0;
  double teams = 0;
  double processes = 0;
  double others_cpu = 0;  // Of processes without pools.
  double window = 0;      // Of the thread that was sampled longest.
};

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
  void add_pools(std::size_t process, PoolCensus& census);
  std::size_t busy_workers(const CpuGroup& group) const;

  const Evidence& evidence_;
  const Profile& profile_;
  std::vector<ThreadWork> work_;  // Most captures never need it.
};

void StarvationDetector::add_pools(std::size_t process, PoolCensus& census) {
  constexpr double kMinBusyShare = 0.02;
  std::map<ThreadPool, double> lifetimes;
  double openmp_callers = 0;
  for (const std::uint32_t thread : evidence_.threads(process)) {
    const ThreadWork& one = work(thread);
    census.all_running += one.running;
    census.window = std::max(census.window, one.sampled);
    if (one.running <= kMinBusyShare * one.sampled) continue;
    if (one.has_python) {
      if (one.pool == ThreadPool::kOpenMp) openmp_callers += one.sampled;
    } else if (one.pool != ThreadPool::kOther ||
               !frameworks::is_communication_thread(
                   profile_.threads[thread].name)) {
      census.running[one.pool] += one.running;
      census.threads += one.sampled;
      lifetimes[one.pool] = std::max(lifetimes[one.pool], one.sampled);
    }
  }
  if (lifetimes.empty()) {
    census.others_cpu +=
        to_seconds(profile_.processes[process].usage.cpu().value_or(0));
    return;
  }
  // Each thread that calls OpenMP gets a team of its own, and works in it.
  double leaders = largest(lifetimes).second;
  census.processes += leaders;
  if (lifetimes.contains(ThreadPool::kOpenMp)) {
    leaders = std::max(leaders, openmp_callers);
    census.teams += lifetimes[ThreadPool::kOpenBlas];
  }
  census.threads += leaders;
  census.teams += leaders;
}

std::optional<CpuStarvation::PoolThreads> StarvationDetector::surplus_threads(
    const CpuGroup& group, double cpus) {
  PoolCensus census;
  for (const std::size_t process : group.processes) add_pools(process, census);
  double in_pools = 0;
  for (const auto& [pool, time] : census.running) in_pools += time;
  if (census.running.empty() || census.window <= 0 ||
      in_pools <= census.all_running / 4) {
    return std::nullopt;
  }

  const auto at_one_time = [&census](double seconds) {
    return static_cast<std::size_t>(
        std::clamp(std::round(seconds / census.window), 1.0, 1e9));
  };
  // A team that spins while one of its threads is queued is far slower than one
  // that is a little too small. So leave room for all else that runs there.
  const double within_reach =
      group.usage->knows_idle ? std::round(group.used() + group.idle()) : cpus;
  const double room = std::min(cpus, within_reach) -
                      std::round(census.others_cpu / to_seconds(group.window));
  const std::size_t teams = at_one_time(census.teams);
  const CpuStarvation::PoolThreads pools{
      largest(census.running).first, at_one_time(census.threads), teams,
      at_one_time(census.processes),
      static_cast<std::size_t>(
          std::max(1.0, room / static_cast<double>(teams)))};
  // The threads of OpenMP and BLAS wait for each other all the time. Those of
  // other pools may not.
  const double least =
      pools.pool == ThreadPool::kOther ? kOvercrowded : kCrowded;
  if (static_cast<double>(pools.count) < least * std::ceil(cpus)) {
    return std::nullopt;
  }
  return pools;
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
  if (group.used() < group.idle() / 2) return std::nullopt;

  CpuStarvation starvation{.pools = surplus_threads(group, cpus)};
  // Several teams may take turns. One team's threads all work at once.
  if (starvation.pools && starvation.pools->teams > 1 && crowding < 1.5) {
    return std::nullopt;
  }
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
    if (const auto starvation = detector.by_cpus(group)) {
      add(group, *starvation);
    }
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
