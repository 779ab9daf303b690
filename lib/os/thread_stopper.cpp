#include "lib/os/thread_stopper.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <set>

#include "lib/os/process.h"

namespace gpuprof::os {
namespace {

// A thread that has a CPU stops within microseconds. Sleeping until then would
// add our own wake-up to its pause, and yielding someone else's time slice.
// In a virtual machine it can take a hundred. But a thread that is queued for
// our own CPU loses all the time that we spin, so after one in vain, spin
// briefly.
constexpr Nanos kLongSpin = 120 * kMicrosecond;
constexpr Nanos kShortSpin = 30 * kMicrosecond;
constexpr int kShortSpinsAfterMiss = 8;
constexpr Nanos kPoll = 30 * kMicrosecond;
constexpr Nanos kWaitLimit = 20 * kMillisecond;

std::shared_timed_mutex tracing_mutex;
std::atomic<bool> hold_off_wanted = false;

std::mutex listed_mutex;
std::multiset<pid_t> listed_stragglers;

std::shared_ptr<void> list_straggler(pid_t tid) {
  {
    const std::lock_guard lock(listed_mutex);
    listed_stragglers.insert(tid);
  }
  return {nullptr, [tid](void* /*unused*/) {
            const std::lock_guard lock(listed_mutex);
            listed_stragglers.extract(tid);
          }};
}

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

  // Fails if the thread was killed meanwhile. It must then be reaped.
  bool detach() {
    detached_ = ::ptrace(PTRACE_DETACH, tid_, nullptr, signal_) == 0;
    return detached_;
  }

 private:
  pid_t tid_;
  long signal_;
  bool detached_ = false;
};

enum class Progress { kNotYet, kStopped, kEnded, kNotOurs };

Status status_of(pid_t pid) {
  const auto process = Process::open(pid);
  return (process ? process->status() : std::nullopt).value_or(Status{});
}

Progress check(pid_t pid, pid_t tid, int& status) {
  // WNOWAIT leaves an intercepted signal with the kernel, which delivers it if
  // we are killed before we detach.
  siginfo_t info{};
  constexpr int kFlags = WEXITED | WNOHANG | __WALL;
  if (::waitid(P_PID, tid, &info, kFlags | WNOWAIT) != 0) {
    return Progress::kNotOurs;
  }
  if (info.si_pid == 0) return Progress::kNotYet;
  if (info.si_code == CLD_TRAPPED) {
    status = info.si_status;
    return Progress::kStopped;
  }
  // Nobody else learns of a traced thread's end until its tracer has waited.
  // But the status of our own child belongs to the code that started it.
  if (tid != pid || status_of(pid).parent != ::getpid()) {
    ::waitid(P_PID, tid, &info, kFlags);
  }
  return Progress::kEnded;
}

}  // namespace

ThreadStopper::Result ThreadStopper::visit(
    pid_t pid, pid_t tid, const std::function<void(const Registers&)>& visit) {
  if (hold_off_wanted || is_straggler(tid)) return {Outcome::kSlow};
  if (!tracing_) tracing_ = std::shared_lock(tracing_mutex);
  const Result result = stop_and_visit({pid, tid}, visit);
  release_stragglers();
  return result;
}

ThreadStopper::Result ThreadStopper::stop_and_visit(
    Tracee tracee, const std::function<void(const Registers&)>& visit) {
  // Seize anew for each stop. A thread that stays seized waits for us at every
  // signal, and for ever if we are suspended.
  if (::ptrace(PTRACE_SEIZE, tracee.tid, nullptr, nullptr) != 0) {
    return {errno == ESRCH ? Outcome::kGone : Outcome::kRefused};
  }
  const Nanos start = now();
  ::ptrace(PTRACE_INTERRUPT, tracee.tid, nullptr, nullptr);

  const Nanos spin = short_spins_left_ > 0 ? kShortSpin : kLongSpin;
  Nanos last_seen_running = start;
  int status = 0;
  Progress progress = Progress::kNotYet;
  while ((progress = check(tracee.pid, tracee.tid, status)) ==
         Progress::kNotYet) {
    last_seen_running = now();
    if (last_seen_running - start > kWaitLimit) break;
    if (last_seen_running - start > spin) {
      sleep_for(kPoll);
      poll_stragglers();
    }
  }
  if (short_spins_left_ > 0) {
    --short_spins_left_;
  } else if (last_seen_running - start > spin) {
    short_spins_left_ = kShortSpinsAfterMiss;
  }
  if (progress == Progress::kEnded) return {Outcome::kGone};
  if (progress != Progress::kStopped) {
    stragglers_.push_back({tracee, list_straggler(tracee.tid)});
    return {Outcome::kSlow};
  }

  Stop stop(tracee.tid, status);
  const auto registers = take_over_stopped_thread(tracee.tid);
  if (registers) visit(*registers);
  // Not after detaching: the thread may then take our CPU.
  const Nanos resumed = now();
  if (!stop.detach()) {
    stragglers_.push_back({tracee, list_straggler(tracee.tid)});
  }

  // Time in the run queue before the stop is not of our making.
  const Nanos paused_since = std::max(start, last_seen_running - kShortSpin);
  return {registers ? Outcome::kVisited : Outcome::kGone,
          resumed - paused_since};
}

void ThreadStopper::release_stragglers() {
  poll_stragglers();
  if (stragglers_.empty() && tracing_) tracing_.unlock();
}

bool ThreadStopper::is_straggler(pid_t tid) {
  const std::lock_guard lock(listed_mutex);
  return listed_stragglers.contains(tid);
}

void ThreadStopper::poll_stragglers() {
  std::erase_if(stragglers_, [](const Straggler& straggler) {
    Tracee tracee = straggler.tracee;
    int status = 0;
    Progress progress = check(tracee.pid, tracee.tid, status);
    if (progress == Progress::kNotOurs && tracee.tid != tracee.pid) {
      // A thread that execs takes over its process's id.
      if (status_of(tracee.pid).tracer != ::syscall(SYS_gettid)) return true;
      tracee.tid = tracee.pid;
      progress = check(tracee.pid, tracee.tid, status);
    }
    if (progress != Progress::kStopped) return progress != Progress::kNotYet;
    Stop stop(tracee.tid, status);
    take_over_stopped_thread(tracee.tid);
    return stop.detach();
  });
}

std::unique_lock<std::shared_timed_mutex> ThreadStopper::hold_off() {
  hold_off_wanted = true;
  // A straggler in uninterruptible sleep may never come.
  std::unique_lock lock(tracing_mutex, std::chrono::seconds(2));
  hold_off_wanted = false;
  return lock;
}

}  // namespace gpuprof::os
