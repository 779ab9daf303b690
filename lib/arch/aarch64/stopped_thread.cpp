// Before a tracer sees a stop, this kernel has forgotten that the thread was in
// a system call, and the result has replaced the first argument. So a call that
// the stop made fail is known only by its traces, and is started again only if
// all of them agree. Otherwise it keeps its EINTR, as after SIGSTOP.
#include "lib/arch/stopped_thread.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <string>
#include <string_view>

#include "lib/arch/aarch64/register_sets.h"
#include "lib/arch/syscalls.h"
#include "lib/arch/tracee.h"

namespace gpuprof::arch {
namespace {

// Calls that the kernel fails rather than restarts after a stop if their socket
// has a timeout, and that have had no effect when they do.
constexpr auto kSocketCalls = std::to_array<long>(
    {SYS_read, SYS_readv, SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg, SYS_write,
     SYS_writev, SYS_sendto, SYS_sendmsg, SYS_sendmmsg, SYS_accept, SYS_accept4,
     SYS_connect, SYS_sendfile});

// How /proc names the file that is the call's first argument. Empty for a call
// that is not to be started again.
std::string_view kind_of_file_for(const user_regs_struct& registers) {
  const auto call = static_cast<long>(registers.regs[8]);
  if (std::ranges::count(kSocketCalls, call) > 0) return "socket:";
  // With a mask of its own, the caller relies on being told of each signal.
  const bool has_mask = registers.regs[4] != 0;
  return (call == SYS_epoll_pwait || call == kEpollPwait2) && !has_mask
             ? "anon_inode:[eventpoll]"
             : "";
}

// A thread that has just returned from a signal's handler has the same
// registers, and its EINTR is true. The kernel's copy of them is then still
// below its stack pointer.
bool has_handled_signal_here(pid_t tid, const user_regs_struct& registers) {
  constexpr Address kLargestFrame = 32 << 10;
  const std::array<Address, 3> wanted = {registers.regs[30], registers.sp,
                                         registers.pc};
  std::array<Address, kLargestFrame / sizeof(Address)> below{};
  // The far end may not be mapped, and no frame lies there then.
  for (Address size = kLargestFrame; size > 0; size -= kMinPageSize) {
    const iovec local{below.data(), size};
    const iovec remote{std::bit_cast<void*>(registers.sp - size), size};
    if (::process_vm_readv(tid, &local, 1, &remote, 1, 0) > 0) break;
  }
  return std::search(below.begin(), below.end(), wanted.begin(),
                     wanted.end()) != below.end();
}

// The kernel still has it, and /proc shows it for a thread that is in a call.
// Should we die meanwhile, a number that is left set does nothing.
std::optional<Address> first_argument(pid_t tid, int call) {
  if (!set_register_set(tid, call, NT_ARM_SYSTEM_CALL)) return std::nullopt;
  std::array<char, 64> line{};
  const int file = ::open(("/proc/" + std::to_string(tid) + "/syscall").c_str(),
                          O_RDONLY | O_CLOEXEC);
  const bool was_read = ::read(file, line.data(), line.size() - 1) > 0;
  ::close(file);
  set_register_set(tid, -1, NT_ARM_SYSTEM_CALL);
  int shown = -1;
  Address argument = 0;
  if (!was_read || std::sscanf(line.data(), "%d %lx", &shown, &argument) != 2 ||
      shown != call) {
    return std::nullopt;
  }
  return argument;
}

bool is_file_of_kind(pid_t tid, Address descriptor, std::string_view kind) {
  const std::string path =
      "/proc/" + std::to_string(tid) + "/fd/" + std::to_string(descriptor);
  std::array<char, 32> name{};
  return ::readlink(path.c_str(), name.data(), name.size() - 1) > 0 &&
         std::string_view(name.data()).starts_with(kind);
}

void restart_failed_call(pid_t tid, user_regs_struct& registers) {
  const std::string_view kind = kind_of_file_for(registers);
  const Address call = registers.pc - Instruction::kSize;
  if (kind.empty() ||
      peek_instruction(tid, call).bits != Instruction::kSystemCall ||
      !has_stopped_for_us(tid) || has_handled_signal_here(tid, registers)) {
    return;
  }
  const auto descriptor =
      first_argument(tid, static_cast<int>(registers.regs[8]));
  // This also rules out a handler that ran on another stack: the last call was
  // then its return, which has no argument.
  if (!descriptor || !is_file_of_kind(tid, *descriptor, kind)) return;
  registers.regs[0] = *descriptor;
  registers.pc = call;
  set_register_set(tid, registers);
}

}  // namespace

Registers registers_from(std::span<const std::byte> saved) {
  static_assert(sizeof(user_regs_struct) == kSavedRegisters * sizeof(Address));
  Registers registers;
  for (int number = 0; number < Registers::kCount; ++number) {
    registers.set(number, load<Address>(&saved[number * sizeof(Address)]));
  }
  return registers;
}

std::optional<Registers> take_over_stopped_thread(pid_t tid) {
  auto registers = get_register_set<user_regs_struct>(tid);
  if (!registers) return std::nullopt;
  if (static_cast<long>(registers->regs[0]) == -EINTR) {
    restart_failed_call(tid, *registers);
  }
  return registers_from(bytes_of(*registers));
}

}  // namespace gpuprof::arch
