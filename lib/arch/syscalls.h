// System calls, some of which only one CPU has.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "lib/base/bytes.h"

namespace gpuprof::arch {

// The agent is built with headers that predate it.
inline constexpr long kEpollPwait2 = 441;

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

}  // namespace gpuprof::arch
