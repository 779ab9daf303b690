#include "lib/arch/stopped_thread.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>

#include "lib/arch/syscalls.h"

namespace gpuprof::arch {
namespace {

// The kernel's own code for "start again, unless a signal handler runs". A
// real signal that arrives beside our stop thus still gives its EINTR.
constexpr long kRestartUnlessHandled = 514;

// Calls that the kernel fails rather than restarts after a stop, and that have
// had no effect when they do. (close() has: the descriptor is gone.)
constexpr auto kRestartable = std::to_array<long>({
    SYS_epoll_wait, SYS_epoll_pwait, kEpollPwait2,     SYS_rt_sigtimedwait,
    SYS_semop,      SYS_semtimedop,  SYS_io_getevents, SYS_io_uring_enter,
    SYS_read,       SYS_readv,       SYS_recvfrom,     SYS_recvmsg,
    SYS_recvmmsg,   SYS_write,       SYS_writev,       SYS_sendto,
    SYS_sendmsg,    SYS_sendmmsg,    SYS_accept,       SYS_accept4,
    SYS_connect,    SYS_sendfile,    SYS_splice,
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

}  // namespace gpuprof::arch
