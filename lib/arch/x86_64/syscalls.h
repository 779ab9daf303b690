#pragma once

#include <linux/audit.h>
#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "lib/arch/x86_64/cpu.h"

namespace gpuprof::arch {

// As seccomp names the architecture whose system call numbers we use.
inline constexpr std::uint32_t kAuditArchitecture = AUDIT_ARCH_X86_64;

std::string syscall_name(long number);

// What becomes of a sleep in a system call if the thread is stopped.
enum class Sleep {
  kNotToBeTouched,  // A stop could change what the call does.
  kResumesExactly,
  kTimeoutStartsAgain,
};
Sleep sleep_in(long syscall);

using SyscallArguments = std::array<Address, 6>;

// What alone can end a system call that has no timeout.
struct UntimedWait {
  enum class Kind {
    kFutex,        // Private to the process.
    kSharedFutex,  // In memory that other processes may map.
    kRead,
    kWrite,
    kPoll,
    kChild,
  };

  Kind kind = Kind::kFutex;
  Address address = 0;  // Of the futex, or of poll()'s array.
  // The value that the futex had, the descriptor, the length of poll()'s array,
  // or the child's pid. That is not positive if any child will do.
  std::int32_t number = 0;
};

// Empty if the call has a timeout, or is of another kind.
std::optional<UntimedWait> untimed_wait_in(long syscall,
                                           const SyscallArguments& arguments);

// The words that the kernel saves as a thread enters it.
inline constexpr std::size_t kSavedRegisters = 21;
inline constexpr std::size_t kSavedStackPointer = 19;
Registers registers_from(std::span<const std::byte> saved);

// Reads the registers of a thread in a ptrace stop. If the stop made a system
// call fail with EINTR, arranges for that call to start again.
std::optional<Registers> take_over_stopped_thread(pid_t tid);

}  // namespace gpuprof::arch
