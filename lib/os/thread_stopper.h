// Stops one running thread for as long as it takes to copy its stack.
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <vector>

#include "lib/os/arch.h"
#include "lib/os/clock.h"

namespace gpuprof::os {

// A tracer is a thread: create, use and destroy this on one, and let that
// thread exit afterwards. Its exit frees a target that never came to a stop.
class ThreadStopper {
 public:
  enum class Outcome {
    kVisited,
    kGone,
    kRefused,  // Another tracer has it, or ptrace is forbidden.
    kSlow,     // It is deep in the kernel, or cannot get a CPU.
  };
  struct Result {
    Outcome outcome;
    Nanos pause = 0;
  };

  // Calls `visit` while the thread stands still.
  Result visit(pid_t pid, pid_t tid,
               const std::function<void(const Registers&)>& visit);

  // A slow thread stops when it can, and then waits for us. While there are
  // any, call release_stragglers() at least every kStragglerPoll.
  static constexpr Nanos kStragglerPoll = 200 * kMicrosecond;
  bool has_stragglers() const { return !stragglers_.empty(); }
  void release_stragglers();
  // Of any stopper in this process.
  static bool is_straggler(pid_t tid);

  // Waits until no stopper in this process has a thread, and keeps it so. A
  // profiler that is suspended in the middle of a stop would freeze its target.
  static std::unique_lock<std::shared_timed_mutex> hold_off();

 private:
  struct Tracee {
    pid_t pid;
    pid_t tid;
  };

  Result stop_and_visit(Tracee tracee,
                        const std::function<void(const Registers&)>& visit);
  void poll_stragglers();

  int short_spins_left_ = 0;
  struct Straggler {
    Tracee tracee;
    std::shared_ptr<void> listing;  // Keeps it known to is_straggler().
  };
  std::vector<Straggler> stragglers_;
  std::shared_lock<std::shared_timed_mutex> tracing_;
};

}  // namespace gpuprof::os
