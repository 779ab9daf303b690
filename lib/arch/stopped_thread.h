// The registers of a thread that is in the kernel.
#pragma once

#include <sys/types.h>

#include <optional>
#include <span>

#include "lib/arch/cpu.h"

namespace gpuprof::arch {

// From the kSavedRegisters words that the kernel saves as a thread enters it.
Registers registers_from(std::span<const std::byte> saved);

// Reads the registers of a thread in a ptrace stop. If the stop made a system
// call fail with EINTR, arranges for that call to start again.
std::optional<Registers> take_over_stopped_thread(pid_t tid);

}  // namespace gpuprof::arch
