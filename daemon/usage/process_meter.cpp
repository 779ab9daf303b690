#include "daemon/usage/process_meter.h"

#include <algorithm>
#include <utility>

#include "lib/arch/cpu.h"

namespace gpuprof::usage {
namespace {

std::string to_mask(const os::CpuSet& cpus) {
  std::string mask;
  for (std::size_t cpu = 0, left = cpus.count(); left > 0; ++cpu) {
    if (!cpus[cpu]) continue;
    mask.resize(cpu / 8 + 1);
    mask.back() = static_cast<char>(mask.back() | 1 << cpu % 8);
    --left;
  }
  return mask;
}

Nanos increase(Nanos before, Nanos after) {
  return std::max<Nanos>(0, after - before);
}

// A fork gets more, since only its counts can lead to a finding.
PageBudget page_budget_of(const os::Stat& stat, double max_pause) {
  constexpr double kAdvance = 2.5 * kSecond;
  return {stat.is_fork ? max_pause : max_pause / 2,
          static_cast<Nanos>(max_pause * kAdvance), now()};
}

}  // namespace

ProcessMeter::ProcessMeter(pid_t pid, const os::Stat& stat, double max_pause)
    : pid_(pid),
      clock_(pid),
      start_ticks_(stat.start_ticks),
      is_fork_(stat.is_fork),
      budget_(page_budget_of(stat, max_pause)) {
  if (is_fork_) usage_.set_forked_ns(now() - stat.age());
}

std::optional<os::Stat> ProcessMeter::stat_of(
    const os::Process& process) const {
  auto stat = process.stat();
  return stat && stat->start_ticks == start_ticks_ ? stat : std::nullopt;
}

// The kernel keeps no sum of queued time, so that of a thread's last moments is
// lost with the thread.
void ProcessMeter::read_threads(const os::Process& process) {
  std::map<pid_t, os::ThreadTimes> threads;
  std::vector<std::pair<Nanos, pid_t>> wanted;  // How long each wanted a CPU.
  Nanos queued = 0;
  for (const pid_t tid : process.threads()) {
    const auto times = os::read_thread_times(process, tid);
    if (!times) continue;
    threads[tid] = *times;
    const os::ThreadTimes before = threads_[tid];
    const Nanos its_queued = increase(before.queued, times->queued);
    queued += its_queued;
    wanted.emplace_back(its_queued + increase(before.running, times->running),
                        tid);
  }
  threads_ = std::move(threads);
  if (!threads_.empty()) {
    usage_.set_queued_ns(has_read_ ? usage_.queued_ns() + queued : 0);
  }

  // Each thread has its own affinity. An idle one's would hide that the busy
  // ones are pinned.
  std::ranges::sort(wanted, std::greater());
  os::CpuSet cpus = wanted.empty() ? os::affinity_of(pid_) : os::CpuSet();
  for (const auto& [time, tid] : wanted) {
    if (time > wanted.front().first / 10) cpus |= os::affinity_of(tid);
  }
  if (cpus.any()) cpus_ = cpus;
}

void ProcessMeter::add_idle_times(const HostRound& round,
                                  const HostRound& before) {
  if (round.idle.empty()) return;
  Nanos idle = 0;
  Nanos elsewhere = 0;
  for (const auto& [cpu, time] : round.idle) {
    const auto earlier = before.idle.find(cpu);
    if (!has_read_ || earlier == before.idle.end()) continue;
    (cpus_[cpu] ? idle : elsewhere) += increase(earlier->second, time);
  }
  usage_.set_idle_ns(usage_.idle_ns() + idle);
  usage_.set_idle_elsewhere_ns(usage_.idle_elsewhere_ns() + elsewhere);
  usage_.set_host_cpus(round.idle.size());
}

void ProcessMeter::add_limits(const os::CgroupLimits& limits) {
  usage_.set_cpu_quota(limits.cpu_quota.value_or(0));
  usage_.set_quota_owner(limits.quota_owner);
  usage_.set_memory_limit_bytes(limits.memory_bytes.value_or(0));
  usage_.clear_cgroup_free_bytes();
  if (limits.free_bytes) usage_.set_cgroup_free_bytes(*limits.free_bytes);
  if (!limits.throttled) return;
  // Not the sum: a container and its pod are often throttled together.
  Nanos longest = 0;
  for (const auto& [folder, time] : *limits.throttled) {
    const auto earlier = throttled_.find(folder);
    if (earlier == throttled_.end()) continue;
    longest = std::max(longest, increase(earlier->second, time));
  }
  throttled_ = *limits.throttled;
  usage_.set_throttled_ns(usage_.throttled_ns() + longest);
}

bool ProcessMeter::read_accounts() {
  // A process can be swapped out, or moved to another cgroup, without running.
  constexpr Nanos kRestingPeriod = 5 * kSecond;
  const std::optional<Nanos> exact = clock_.read();
  const Nanos time = now();
  usage_.set_time_ns(time);
  if (time < next_accounts_ &&
      exact == first_cpu_time_ + static_cast<Nanos>(usage_.cpu_ns())) {
    return true;
  }
  const auto process = os::Process::open(pid_);
  const auto stat = process ? stat_of(*process) : std::nullopt;
  const auto residency = stat ? os::read_residency(*process) : std::nullopt;
  if (!residency) return false;
  next_accounts_ = time + kRestingPeriod;

  const Nanos cpu_time = exact.value_or(stat->cpu_time);
  if (!has_read_) first_cpu_time_ = cpu_time;
  const std::uint64_t used = increase(first_cpu_time_, cpu_time);
  // If none of its threads has run, their accounts have not changed either.
  if (!has_read_ || used > usage_.cpu_ns()) read_threads(*process);
  usage_.set_cpu_ns(std::max(used, usage_.cpu_ns()));
  usage_.set_rss_bytes(rss_bytes_ = residency->rss_bytes);
  usage_.set_anonymous_bytes(residency->anonymous_bytes);
  usage_.set_threads(stat->threads);
  usage_.set_cpus(to_mask(cpus_));
  cgroups_ = process->cgroups();
  return true;
}

std::optional<v1::Usage> ProcessMeter::read(HostRound& round,
                                            const HostRound& before) {
  if (!read_accounts()) return std::nullopt;
  add_idle_times(round, before);
  const auto [entry, added] = round.limits.try_emplace(cgroups_);
  if (added) entry->second = os::read_cgroup_limits(entry->first);
  add_limits(entry->second);
  usage_.set_host_bytes(round.memory.bytes);
  usage_.set_host_free_bytes(round.memory.free_bytes);
  has_read_ = true;
  return usage_;
}

std::optional<v1::PageCount> ProcessMeter::count_pages() {
  const auto process = os::Process::open(pid_);
  const auto stat = process ? stat_of(*process) : std::nullopt;
  if (!stat) return std::nullopt;
  const Nanos began = *(last_count_ = now());
  counted_cpu_ns_ = usage_.cpu_ns();
  const Nanos work_before = now(CLOCK_THREAD_CPUTIME_ID);
  const auto pages = os::count_pages(*process);
  budget_.charge(rss_bytes_, now(CLOCK_THREAD_CPUTIME_ID) - work_before,
                 now() - began, began);
  if (!pages) return std::nullopt;
  v1::PageCount count;
  count.set_time_ns(began);
  count.set_rss_bytes(pages->rss_bytes);
  count.set_private_bytes(pages->private_bytes);
  count.set_faults(stat->minor_faults);
  count.set_page_bytes(arch::page_size());
  return count;
}

}  // namespace gpuprof::usage
