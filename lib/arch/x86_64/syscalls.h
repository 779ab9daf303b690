#pragma once

#include <linux/audit.h>
#include <sys/types.h>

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

// Reads the registers of a thread in a ptrace stop. If the stop made a system
// call fail with EINTR, arranges for that call to start again.
std::optional<Registers> take_over_stopped_thread(pid_t tid);

}  // namespace gpuprof::arch
