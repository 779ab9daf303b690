#include "lib/os/scheduling.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

#include "lib/os/clock.h"

namespace gpuprof::os {
namespace {

// The kernel's sched_attr, which glibc 2.36 does not declare.
struct Attributes {
  std::uint32_t size;
  std::uint32_t policy;
  std::uint64_t flags;
  std::int32_t nice;
  std::uint32_t priority;
  std::uint64_t slice;
  std::uint64_t deadline;
  std::uint64_t period;
};

// From Linux 6.12, a thread with a shorter slice preempts one with a longer.
void set_policy(std::uint32_t policy, Nanos slice) {
  Attributes attributes{};
  if (::syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
      attributes.policy != SCHED_OTHER) {
    return;
  }
  attributes.policy = policy;
  attributes.slice = slice;
  ::syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace

void run_promptly() {
  ::prctl(PR_SET_TIMERSLACK, kMicrosecond);
  set_policy(SCHED_OTHER, 300 * kMicrosecond);
  // On a full machine, a sampler that is preempted during a stop keeps the
  // target waiting too. Lowering the nice value takes CAP_SYS_NICE, and fails
  // harmlessly without it.
  constexpr int kNice = -15;
  ::setpriority(PRIO_PROCESS, static_cast<id_t>(::syscall(SYS_gettid)), kNice);
}

void run_in_background() { set_policy(SCHED_BATCH, 0); }

}  // namespace gpuprof::os
