#include "lib/os/ptrace/ptrace_stop.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>

#include "lib/arch/stopped_thread.h"
#include "lib/base/text.h"

namespace gpuprof::os {
namespace {

// A thread that has a CPU stops within microseconds. Sleeping until then would
// add our own wake-up to its pause, and yielding would add another thread's
// time slice, so we spin. In a virtual machine the stop can take 100 us. But a
// thread that is queued for our own CPU loses all the time that we spin, so
// after a long spin that failed, the next few are short.
constexpr Nanos kLongSpin = 120 * kMicrosecond;
constexpr Nanos kShortSpin = 30 * kMicrosecond;
constexpr int kShortSpinsAfterMiss = 8;
// How long a thread has already stood still when waitid() first shows its stop.
constexpr Nanos kUnseenPause = 30 * kMicrosecond;

// Owns a ptrace stop.
class [[nodiscard]] Stop {
 public:
  Stop(pid_t tid, int status)
      : tid_(tid),
        // The stop may have intercepted a signal; zero would swallow it.
        signal_(status >> 8 == 0 ? status : 0) {}
  Stop(const Stop&) = delete;
  Stop& operator=(const Stop&) = delete;
  ~Stop() {
    if (!detached_) detach();
  }

  // Fails if the thread was killed meanwhile.
  bool detach() {
    detached_ = ::ptrace(PTRACE_DETACH, tid_, nullptr, signal_) == 0;
    return detached_;
  }

 private:
  pid_t tid_;
  long signal_;
  bool detached_ = false;
};

// Waits for any tracee rather than by id, which changes if the thread execs.
// WNOWAIT leaves an intercepted signal with the kernel, which delivers it if we
// are killed before we detach. Returns false only under WNOHANG, while there is
// nothing to tell.
bool wait_for_tracee(int flags, siginfo_t& info) {
  info = {};
  int result = 0;
  do {
    result = ::waitid(P_ALL, 0, &info,
                      flags | WEXITED | WNOWAIT | __WALL | __WNOTHREAD);
  } while (result != 0 && errno == EINTR);
  return result != 0 || info.si_pid != 0;
}

// How long the thread of this schedstat file has been queued for a CPU, in all.
Nanos time_queued(const Fd& schedstat) {
  std::array<char, 96> line{};
  if (::pread(schedstat.get(), line.data(), line.size() - 1, 0) <= 0) return 0;
  std::string_view rest = line.data();
  rest.remove_prefix(rest.find(' ') + 1);
  return parse_integer<Nanos>(rest.substr(0, rest.find(' '))).value_or(0);
}

}  // namespace

Tracer::Result Tracer::stop(
    pid_t tid, const std::function<void(const arch::Registers&)>& visit,
    const std::function<void()>& before_sleep) {
  // Seize anew for each stop. A thread that stays seized waits for us at every
  // signal, and for ever if we are suspended.
  if (::ptrace(PTRACE_SEIZE, tid, nullptr, nullptr) != 0) {
    return {.refused = errno != ESRCH};
  }
  const Nanos start = now();
  if (::ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr) != 0) {
    return {.refused = errno != ESRCH, .must_exit = true};
  }

  const Nanos spin = short_spins_left_ > 0 ? kShortSpin : kLongSpin;
  Nanos last_running = start;
  siginfo_t info{};
  bool has_stopped = false;
  for (Nanos time = start; !(has_stopped = wait_for_tracee(WNOHANG, info)) &&
                           (last_running = time) - start <= spin;) {
    time = now();
  }
  if (short_spins_left_ > 0) {
    --short_spins_left_;
  } else if (!has_stopped) {
    short_spins_left_ = kShortSpinsAfterMiss;
  }
  if (!has_stopped) {
    before_sleep();
    const Nanos queued = time_queued(schedstat_);
    const Nanos asleep = now();
    if (!wait_for_tracee(WNOHANG, info)) {
      wait_for_tracee(0, info);
      // Its stop woke us, and it has stood still while we waited for a CPU.
      const Nanos awake = now();
      last_running =
          std::max(asleep, awake - (time_queued(schedstat_) - queued));
    }
  }
  if (info.si_code != CLD_TRAPPED) return {.must_exit = true};

  Stop stop(info.si_pid, info.si_status);
  const auto registers = arch::take_over_stopped_thread(info.si_pid);
  if (registers && info.si_pid == tid) visit(*registers);
  // Read the clock before detaching: afterwards the thread may take our CPU.
  const Nanos resumed = now();
  // Its time in the run queue before the stop is not of our making.
  return {.pause = resumed - std::max(start, last_running - kUnseenPause),
          .must_exit = !stop.detach()};
}

}  // namespace gpuprof::os
