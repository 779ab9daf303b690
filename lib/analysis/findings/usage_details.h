// The evidence behind findings from the kernel's accounts of CPUs and memory.
#pragma once

#include <cstdint>
#include <optional>

#include "lib/frameworks/thread_pools.h"
#include "lib/os/clock.h"

namespace gpuprof::analysis {

// Threads were ready to run, and had to wait for a CPU.
struct CpuStarvation {
  enum class Cause : std::uint8_t { kQuota, kThreads, kAffinity, kWorkers };
  // The busy threads of pools, with those that hand them their work.
  struct PoolThreads {
    frameworks::ThreadPool pool = frameworks::ThreadPool::kOther;
    std::size_t count = 0;
    std::size_t teams = 0;
    std::size_t processes = 0;
    std::size_t fitting = 0;  // The size of a team at which they would all fit.
  };

  Cause cause = Cause::kThreads;
  // It would distort any other finding of time. Otherwise they go first.
  bool is_severe = false;
  Nanos cpu = 0;  // These two are sums over threads.
  Nanos queued = 0;
  std::size_t cpus = 0;  // That the threads may run on.
  // Set if other CPUs of the host were idle meanwhile.
  std::optional<std::size_t> host_cpus = {};
  double quota = 0;
  std::optional<PoolThreads> pools = {};  // If they are too many.
  std::size_t workers = 0;                // Busy ones, of DataLoaders.
};

// Forked processes turn pages that they shared into copies of their own.
struct CopyOnWrite {
  std::size_t processes = 0;
  std::size_t uncounted =
      0;  // Their siblings whose pages were counted too seldom.
  bool are_loader_workers = false;
  Nanos duration = 0;
  std::uint64_t still_shared = 0;  // By each, on average.
  bool by_collector = false;  // The garbage collector took much of their time.
};

}  // namespace gpuprof::analysis
