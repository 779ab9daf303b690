#include "agent/process/fork_guard.h"

#include <atomic>
#include <cerrno>

#include "agent/process/agent_code.h"
#include "lib/os/clock.h"

namespace gpuprof::agent {
namespace {

constexpr Nanos kGuardRetry = 100 * kMicrosecond;
constexpr Nanos kLongestForkWait = kSecond;

// No mutex, so that a child can release it for a thread that it does not have.
std::atomic<bool> guard_is_taken = false;

struct Fork {
  bool has_guard = false;
  bool was_in_agent_code = false;
};
thread_local constinit Fork this_fork;

}  // namespace

ForkGuard::ForkGuard() {
  while (guard_is_taken.exchange(true)) sleep_for(kGuardRetry);
}

ForkGuard::~ForkGuard() { guard_is_taken = false; }

void ForkGuard::before_fork() {
  const int error = errno;
  // In the child, other libraries' handlers run before ours. They may allocate,
  // while the journal's lock belongs to a thread that is gone.
  this_fork = {.was_in_agent_code = std::exchange(in_agent_code, true)};
  for (const Nanos deadline = now() + kLongestForkWait; now() < deadline;
       sleep_for(kGuardRetry)) {
    this_fork.has_guard = !guard_is_taken.exchange(true);
    if (this_fork.has_guard) break;
  }
  errno = error;
}

bool ForkGuard::after_fork(bool in_child) {
  if (in_child || this_fork.has_guard) guard_is_taken = false;
  in_agent_code = this_fork.was_in_agent_code;
  return this_fork.has_guard;
}

}  // namespace gpuprof::agent
