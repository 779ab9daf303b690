#include "lib/arch/syscalls.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>

namespace gpuprof::arch {
namespace {

struct SyscallName {
  long number;
  const char* name;
};

constexpr auto kSyscallNames = std::to_array<SyscallName>({
#include "syscall_names.inc"
});

#if defined(__x86_64__)
constexpr long kPoll = SYS_poll;
constexpr long kSelect = SYS_select;
constexpr long kPause = SYS_pause;
constexpr long kEpollWait = SYS_epoll_wait;
#else
// The C library uses their successors. No call has these numbers.
enum : long { kPoll = -100, kSelect, kPause, kEpollWait };
#endif

}  // namespace

Sleep sleep_in(long syscall) {
  switch (syscall) {
    case SYS_futex:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_restart_syscall:
    case kPoll:
    case SYS_ppoll:
    case kSelect:
    case SYS_pselect6:
    case SYS_wait4:
    case SYS_waitid:
    case kPause:
      return Sleep::kResumesExactly;
    case SYS_read:
    case SYS_accept:
    case SYS_accept4:
    case kEpollWait:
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
    case kPoll:
    case SYS_ppoll:
      if (syscall == kPoll ? integer(2) >= 0 : arguments[2] != 0) break;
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
