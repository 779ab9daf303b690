// Stops one running thread for as long as it takes to copy its stack.
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <vector>

#include "lib/arch/cpu.h"
#include "lib/os/clock.h"

namespace gpuprof::os {

// A thread that is asked to stop does so when it next has a CPU, which under a
// quota can take a tenth of a second, and then waits for its tracer. So each
// stop has a tracer thread that does nothing else; the stopper starts them as
// needed. One thread owns the stopper. The static members are for any thread.
class ThreadStopper {
 public:
  enum class Outcome {
    kVisited,
    kGone,
    kRefused,  // Another tracer has it, or ptrace is forbidden.
    kLate,     // It is deep in the kernel, or cannot get a CPU.
  };
  struct Pause {
    pid_t pid;
    pid_t tid;
    Nanos length;
  };

  ThreadStopper();
  ThreadStopper(const ThreadStopper&) = delete;
  ThreadStopper& operator=(const ThreadStopper&) = delete;
  ~ThreadStopper();

  // Calls `visit`, on another thread, while `tid` stands still. A late thread
  // is not visited: its stop stays pending, and it is resumed as soon as it
  // does stop.
  Outcome visit(pid_t pid, pid_t tid,
                const std::function<void(const arch::Registers&)>& visit);

  // Every stop that has ended since the last call, late or not.
  std::vector<Pause> take_pauses();

  // Call this before exiting. Our exit would detach a late thread too, but
  // would not restart a system call that the stop had interrupted.
  void await_pending_stops(Nanos timeout);

  // Of any stopper in this process.
  static bool has_pending_stop(pid_t tid);

  // While one lives, no stop begins in this process. It is for whatever could
  // lengthen a stop, such as suspending the profiler.
  class [[nodiscard]] Inhibitor {
   public:
    // Waits up to `timeout` for the stops that have begun, since a thread may
    // never stop.
    explicit Inhibitor(Nanos timeout);
    Inhibitor(const Inhibitor&) = delete;
    Inhibitor& operator=(const Inhibitor&) = delete;
    ~Inhibitor();

    bool all_have_ended() const { return all_have_ended_; }

   private:
    bool all_have_ended_ = false;
  };

 private:
  struct Request;
  struct TracerPool;

  std::shared_ptr<TracerPool> pool_;  // A pending stop outlives the stopper.
};

}  // namespace gpuprof::os
