// Findings about the use of CPUs and of resident memory, in words.
#include <fmt/format.h>

#include "lib/base/text.h"
#include "lib/report/findings/wordings.h"
#include "lib/report/words/phrases.h"
#include "lib/report/words/words.h"

namespace gpuprof::report {
namespace {

using analysis::CpuStarvation;
using frameworks::ThreadPool;

std::string pool_threads_text(const CpuStarvation::PoolThreads& pools) {
  const char* kind = pools.pool == ThreadPool::kOpenMp     ? "OpenMP"
                     : pools.pool == ThreadPool::kOpenBlas ? "BLAS"
                                                           : "native";
  return fmt::format("{} {} threads{}", pools.count, kind,
                     pools.processes > 1
                         ? fmt::format(" in {} processes", pools.processes)
                         : "");
}

std::string fewer_threads_text(const CpuStarvation::PoolThreads& pools,
                               const profile::Process& process) {
  const std::size_t each = pools.fitting;
  switch (pools.pool) {
    case ThreadPool::kOpenMp:
      return process.pytorch ? fmt::format(
                                   "Set OMP_NUM_THREADS={0}, and pass no more "
                                   "than {0} to torch.set_num_threads()",
                                   each)
                             : fmt::format("Set OMP_NUM_THREADS={}", each);
    case ThreadPool::kOpenBlas:
      return fmt::format("Set OPENBLAS_NUM_THREADS={}", each);
    case ThreadPool::kOther:
      break;
  }
  return fmt::format(
      "Limit the library that starts them to {0} for each process; many obey "
      "OMP_NUM_THREADS={0}",
      each);
}

std::string allowed_cpus_text(const CpuStarvation& starvation) {
  return starvation.host_cpus
             ? fmt::format(
                   "the {} of the host's {} CPUs that their affinity "
                   "allows, while others are idle",
                   starvation.cpus, *starvation.host_cpus)
             : counted(starvation.cpus, "CPU");
}

}  // namespace

Wording wording(const analysis::Finding& finding,
                const CpuStarvation& starvation) {
  constexpr const char* kWiderAffinity =
      "Widen the affinity: look for taskset, os.sched_setaffinity(), "
      "OMP_PROC_BIND or a cpuset, such as Slurm's --cpus-per-task.";
  const std::string cost = fmt::format(
      "They were queued for a CPU {} of the time that they could have run.",
      share_text(starvation.queued, starvation.cpu + starvation.queued));
  const auto& pools = starvation.pools;
  const std::string who =
      pools ? pool_threads_text(*pools) : "The job's threads";
  if (starvation.cause == CpuStarvation::Cause::kQuota) {
    constexpr const char* kMoreQuota =
        "Raise the quota: docker's --cpus, Kubernetes' limits.cpu or systemd's "
        "CPUQuota.";
    return {
        fmt::format("{} are throttled by a cgroup's quota of {:.3g} CPUs. {}",
                    who, starvation.quota, cost),
        pools ? fmt::format("{}. {}",
                            fewer_threads_text(*pools, *finding.process),
                            kMoreQuota)
              : kMoreQuota};
  }
  if (starvation.cause == CpuStarvation::Cause::kWorkers) {
    return {
        fmt::format("{} DataLoader workers share {}. {}", starvation.workers,
                    allowed_cpus_text(starvation), cost),
        "Give the job more CPUs. Until then, further workers only take "
        "turns, and a lower num_workers would do as well."};
  }
  const std::string cause =
      fmt::format("{} share {}. {}", who, allowed_cpus_text(starvation), cost);
  if (!pools) return {cause, kWiderAffinity};
  return {cause, fewer_threads_text(*pools, *finding.process) +
                     (starvation.host_cpus ? fmt::format(". {}", kWiderAffinity)
                                           : ".")};
}

Wording wording(const analysis::Finding& finding,
                const analysis::CopyOnWrite& copying) {
  const std::string who =
      copying.are_loader_workers
          ? counted(copying.processes, "forked DataLoader worker")
          : counted(copying.processes, "forked process", "forked processes");
  return {
      fmt::format(
          "{} copied {} of the parent's memory in {}{}. {} still shares {}, "
          "which may follow.{}",
          who, bytes_text(finding.bytes), time_text(copying.duration),
          copying.by_collector ? ", while collecting garbage"
                               : in_place(finding.place),
          copying.processes == 1 ? "It" : "Each",
          bytes_text(copying.still_shared),
          copying.uncounted == 0
              ? ""
              : fmt::format(" {} more could not be measured.",
                            copying.uncounted)),
      copying.by_collector
          ? "The collector writes to every object that it looks at. Call "
            "gc.freeze() before forking."
          : "Even reading a Python object writes to its reference count, which "
            "copies its page. Keep shared data in NumPy arrays or tensors, not "
            "in lists or dicts, and do not write to it."};
}

}  // namespace gpuprof::report
