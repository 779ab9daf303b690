#include "lib/arch/x86_64/syscalls.h"

#include <linux/futex.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>

namespace gpuprof::arch {
namespace {

// The kernel's own code for "start again, unless a signal handler runs". A
// real signal that arrives beside our stop thus still gives its EINTR.
constexpr long kRestartUnlessHandled = 514;

// The agent is built with headers that predate it.
constexpr int kEpollPwait2 = 441;

// Calls that the kernel fails rather than restarts after a stop, and that have
// had no effect when they do. (close() has: the descriptor is gone.)
constexpr std::array kRestartable = {
    SYS_epoll_wait, SYS_epoll_pwait, kEpollPwait2,     SYS_rt_sigtimedwait,
    SYS_semop,      SYS_semtimedop,  SYS_io_getevents, SYS_io_uring_enter,
    SYS_read,       SYS_readv,       SYS_recvfrom,     SYS_recvmsg,
    SYS_recvmmsg,   SYS_write,       SYS_writev,       SYS_sendto,
    SYS_sendmsg,    SYS_sendmmsg,    SYS_accept,       SYS_accept4,
    SYS_connect,    SYS_sendfile,    SYS_splice,
};

struct SyscallName {
  long number;
  const char* name;
};

constexpr auto kSyscallNames = std::to_array<SyscallName>({
#include "syscall_names.inc"
});

}  // namespace

Registers registers_from(std::span<const std::byte> saved) {
  static_assert(offsetof(user_regs_struct, rsp) ==
                kSavedStackPointer * sizeof(Address));
  user_regs_struct r{};
  std::memcpy(&r, saved.data(), kSavedRegisters * sizeof(Address));
  Registers registers;
  int number = 0;
  for (const Address value :
       {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9,
        r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip}) {
    registers.set(number++, value);
  }
  return registers;
}

std::optional<Registers> take_over_stopped_thread(pid_t tid) {
  user_regs_struct r{};
  if (::ptrace(PTRACE_GETREGS, tid, nullptr, &r) != 0) return std::nullopt;
  if (static_cast<long>(r.rax) == -EINTR &&
      std::ranges::count(kRestartable, static_cast<long>(r.orig_rax)) > 0) {
    ::ptrace(PTRACE_POKEUSER, tid, offsetof(user_regs_struct, rax),
             -kRestartUnlessHandled);
  }
  return registers_from(std::as_bytes(std::span(&r, 1)));
}

Sleep sleep_in(long syscall) {
  switch (syscall) {
    case SYS_futex:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_restart_syscall:
    case SYS_poll:
    case SYS_ppoll:
    case SYS_select:
    case SYS_pselect6:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_pause:
      return Sleep::kResumesExactly;
    case SYS_read:
    case SYS_accept:
    case SYS_accept4:
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case kEpollPwait2:
      return Sleep::kTimeoutStartsAgain;
    default:
      return Sleep::kNotToBeTouched;
  }
}

std::optional<UntimedWait> untimed_wait_in(long syscall,
                                           const SyscallArguments& arguments) {
  using Kind = UntimedWait::Kind;
  const auto integer = [&](std::size_t index) {
    return static_cast<std::int32_t>(arguments[index]);
  };
  switch (syscall) {
    case SYS_futex: {
      const int command = integer(1) & FUTEX_CMD_MASK;
      if ((command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET) ||
          arguments[3] != 0) {
        return std::nullopt;
      }
      const bool is_private = (integer(1) & FUTEX_PRIVATE_FLAG) != 0;
      return UntimedWait{is_private ? Kind::kFutex : Kind::kSharedFutex,
                         arguments[0], integer(2)};
    }
    case SYS_read:
    case SYS_readv:
      return UntimedWait{Kind::kRead, 0, integer(0)};
    case SYS_write:
    case SYS_writev:
    case SYS_sendfile:
      return UntimedWait{Kind::kWrite, 0, integer(0)};
    case SYS_poll:
    case SYS_ppoll:
      if (syscall == SYS_poll ? integer(2) >= 0 : arguments[2] != 0) break;
      return UntimedWait{Kind::kPoll, arguments[0], integer(1)};
    case SYS_wait4:
      return UntimedWait{Kind::kChild, 0, integer(0)};
    case SYS_waitid:
      if (integer(0) != P_PID && integer(0) != P_ALL) break;
      return UntimedWait{Kind::kChild, 0, integer(0) == P_PID ? integer(1) : 0};
    default:
      break;
  }
  return std::nullopt;
}

std::string syscall_name(long number) {
  const auto* found =
      std::ranges::find(kSyscallNames, number, &SyscallName::number);
  if (found != kSyscallNames.end()) return found->name;
  return "syscall " + std::to_string(number);
}

}  // namespace gpuprof::arch
