#pragma once

#include <string>

#include "lib/arch/syscalls.h"
#include "lib/os/proc/process.h"

namespace gpuprof::os {

// Tells from /proc what a thread is doing, without disturbing it. For one
// thread of ours at a time.
class ThreadProbe {
 public:
  enum class State {
    kRunning,       // On a CPU, or queued for one.
    kBlocked,       // Asleep, and may have run since the last look.
    kStillBlocked,  // Has not run since the last look, which found it asleep.
    kGone,
  };

  // Where a blocked thread sleeps.
  struct Wait {
    long syscall = -1;  // Negative outside a system call, as in a page fault.
    arch::SyscallArguments arguments = {};
    Address sp = 0;
    Address pc = 0;
  };

  // Whether this system tells where threads sleep. gVisor does not.
  static bool sees_waits();

  // `process` must outlive the probe.
  ThreadProbe(const Process& process, pid_t tid);

  State look();
  const Wait& wait() const { return wait_; }

  // After a look that found it blocked: whether it has stayed where it was.
  bool stayed_asleep();

  // When a look first found it in its present sleep, and how many sleeps have
  // been found in all.
  Nanos asleep_since() const { return asleep_since_; }
  std::uint64_t sleeps() const { return sleeps_; }

  // Whether the last look found it asleep, and nothing has woken it since. This
  // is no look, so the next one still sees any change.
  bool is_undisturbed();

  // Its time on CPUs, as of the last look or reread_cpu_time(). Empty if the
  // kernel keeps no such account. That is no look either.
  std::optional<Nanos> cpu_time() const { return cpu_time_; }
  std::optional<Nanos> reread_cpu_time();

  // One of its files in /proc, or -1. `spare` holds it if it is not kept open.
  int open_file(Fd& spare) { return open(schedstat_, spare); }

  // Whether it has made no call that reads, from any file, in all its life.
  // False if the kernel does not count them.
  bool has_never_read() const;

 private:
  using Line = std::array<char, 256>;
  struct File {
    std::string path;
    Fd kept = {};
    int reads = 0;
  };

  int open(File& file, Fd& spare) const;
  std::string_view read_line(File& file, Line& buffer) const;
  std::string_view read_schedule(Line& buffer);
  bool schedstat_changed();
  State read_wait();
  State read_status() const;
  bool is_waking() const;

  const Process* process_;
  pid_t tid_;
  File schedstat_;
  File syscall_;
  std::string schedule_;
  std::optional<Nanos> cpu_time_;
  State last_ = State::kGone;
  Wait wait_;
  Nanos asleep_since_ = 0;
  std::uint64_t sleeps_ = 0;
};

}  // namespace gpuprof::os
