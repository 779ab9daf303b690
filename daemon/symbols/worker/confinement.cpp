#include "daemon/symbols/worker/confinement.h"

#include <fmt/core.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <tuple>
#include <vector>

#include "daemon/symbols/file_rights.h"
#include "daemon/symbols/worker/worker_error.h"
#include "lib/arch/cpu.h"
#include "lib/base/text.h"
#include "lib/os/file.h"

namespace gpuprof::symbols::worker {
namespace {

// RLIMIT_DATA. The files that the worker maps do not count.
constexpr rlim_t kMaxMemory = rlim_t{4} << 30;

constexpr auto kAllowedCalls = std::to_array<std::uint32_t>(
    {SYS_recvmsg, SYS_sendmsg, SYS_pread64, SYS_close, SYS_fstat,
     SYS_newfstatat, SYS_mmap, SYS_munmap, SYS_mremap, SYS_madvise, SYS_brk,
     SYS_futex, SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn,
     SYS_restart_syscall, SYS_clock_gettime, SYS_exit_group});

void require(bool done, std::string_view what) {
  if (!done) {
    throw WorkerError(fmt::format("cannot {}: {}", what, errno_text(errno)));
  }
}

void limit(int resource, rlim_t maximum) {
  rlimit present{};
  ::getrlimit(resource, &present);
  maximum = std::min(maximum, present.rlim_max);
  const rlimit wanted{maximum, maximum};
  require(::setrlimit(resource, &wanted) == 0, "limit its memory");
}

void leave_root(UserIds ids) {
  const auto [uid, gid] = ids;
  const bool has_gid = ::setresgid(gid, gid, gid) == 0;
  // EINVAL means a user namespace that maps only one user. Its root is an
  // ordinary user outside, so staying root is safe.
  if (!has_gid && errno == EINVAL) return;
  require(
      has_gid && ::setgroups(0, nullptr) == 0 &&
          ::setresuid(uid, uid, uid) == 0,
      fmt::format("become uid {}, which takes CAP_SETUID and CAP_SETGID", uid));
}

}  // namespace

void drop_privileges(UserIds ids) {
  // When memory runs out, the kernel should kill the worker before any job.
  std::ignore = os::write_all(
      os::open_at(AT_FDCWD, "/proc/self/oom_score_adj", O_WRONLY).get(),
      "1000");
  limit(RLIMIT_DATA, kMaxMemory);
  limit(RLIMIT_CORE, 0);
  // This takes CAP_SETPCAP. Without it, no_new_privs has the same effect.
  for (int capability = 0;
       ::prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;) {
    ++capability;
  }
  if (::geteuid() == 0) leave_root(ids);
  require(drop_capabilities(), "drop its capabilities");
  // After the change of user, which resets the last two of these.
  require(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
              ::prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 &&
              ::prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0,
          "confine itself");
}

void restrict_system_calls() {
  constexpr std::uint16_t kLoad = BPF_LD | BPF_W | BPF_ABS;
  constexpr std::uint16_t kIfEqual = BPF_JMP | BPF_JEQ | BPF_K;
  constexpr std::uint16_t kReturn = BPF_RET | BPF_K;
  std::vector<sock_filter> steps = {{kLoad, 0, 0, offsetof(seccomp_data, arch)},
                                    {kIfEqual, 1, 0, arch::kAuditArchitecture},
                                    {kReturn, 0, 0, SECCOMP_RET_KILL_PROCESS},
                                    {kLoad, 0, 0, offsetof(seccomp_data, nr)}};
  for (const std::uint32_t call : kAllowedCalls) {
    steps.push_back({kIfEqual, 0, 1, call});
    steps.push_back({kReturn, 0, 0, SECCOMP_RET_ALLOW});
  }
  // Not a kill: libraries probe for features, and do without.
  steps.push_back({kReturn, 0, 0, SECCOMP_RET_ERRNO | EPERM});

  const sock_fprog program{static_cast<std::uint16_t>(steps.size()),
                           steps.data()};
  require(::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0) == 0 ||
              errno == EINVAL,
          "restrict its system calls");
}

}  // namespace gpuprof::symbols::worker
