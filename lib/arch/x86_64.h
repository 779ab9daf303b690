// The part of cpu.h that is particular to x86-64. aarch64.h has the same names.
#pragma once

#include <elf.h>
#include <linux/audit.h>

#include <array>
#include <string_view>

#include "lib/base/bytes.h"

namespace gpuprof::arch {

inline constexpr std::string_view kArchitecture = "x86_64";
// As seccomp names the architecture whose system call numbers we use.
inline constexpr std::uint32_t kAuditArchitecture = AUDIT_ARCH_X86_64;

inline constexpr Address kMaxPageSize = 4096;
constexpr Address page_size() { return kMaxPageSize; }

// A leaf function may keep data this far below its stack pointer, and unwind
// entries still point there after an epilogue has popped a register.
inline constexpr Address kRedZone = 128;

// Where glibc and musl keep the thread's id, from its pthread_t.
inline constexpr std::array<Address, 2> kPthreadTidOffsets = {0x2d0, 0x30};

// Types of dynamic relocations: a GOT entry for a PLT call, a GOT entry for an
// address, and a pointer within the object.
inline constexpr std::uint32_t kRelocationJumpSlot = R_X86_64_JUMP_SLOT;
inline constexpr std::uint32_t kRelocationGlobalData = R_X86_64_GLOB_DAT;
inline constexpr std::uint32_t kRelocationRelative = R_X86_64_RELATIVE;

inline constexpr std::size_t kMaxCallBytes = 7;
inline constexpr std::size_t kMaxPltEntryBytes = 11;

struct RegisterNumbers {
  static constexpr int kFramePointer = 6;
  static constexpr int kStackPointer = 7;
  static constexpr int kProgramCounter = 16;
  static constexpr int kReturnAddress = kProgramCounter;
  static constexpr int kCount = 17;
};

// The words that the kernel saves as a thread enters it.
inline constexpr std::size_t kSavedRegisters = 21;
inline constexpr std::size_t kSavedStackPointer = 19;

// x86-64 does not sign return addresses.
constexpr Address without_signature(Address address) { return address; }

// The time stamp counter, which is also the clock of PyTorch's profiler.
inline std::uint64_t read_cycle_counter() { return __builtin_ia32_rdtsc(); }

}  // namespace gpuprof::arch
