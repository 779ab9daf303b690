// The part of cpu.h that is particular to aarch64. x86_64.h says what the names
// mean.
#pragma once

#include <elf.h>
#include <linux/audit.h>
#include <unistd.h>

#include <array>
#include <string_view>

#include "lib/base/bytes.h"

namespace gpuprof::arch {

inline constexpr std::string_view kArchitecture = "aarch64";
inline constexpr std::uint32_t kAuditArchitecture = AUDIT_ARCH_AARCH64;

// The kernel is built for 4, 16 or 64 KiB. glibc answers from a variable, so a
// signal handler may ask too.
inline constexpr Address kMaxPageSize = 64 << 10;
inline Address page_size() { return ::getpagesize(); }

inline constexpr Address kRedZone = 0;

inline constexpr std::array<Address, 2> kPthreadTidOffsets = {0xd0, 0x20};

inline constexpr std::uint32_t kRelocationJumpSlot = R_AARCH64_JUMP_SLOT;
inline constexpr std::uint32_t kRelocationGlobalData = R_AARCH64_GLOB_DAT;
inline constexpr std::uint32_t kRelocationRelative = R_AARCH64_RELATIVE;

inline constexpr std::size_t kMaxCallBytes = 4;
inline constexpr std::size_t kMaxPltEntryBytes = 12;

struct RegisterNumbers {
  static constexpr int kFramePointer = 29;
  static constexpr int kReturnAddress = 30;
  static constexpr int kStackPointer = 31;
  static constexpr int kProgramCounter = 32;
  static constexpr int kCount = 33;
};

inline constexpr std::size_t kSavedRegisters = 34;
inline constexpr std::size_t kSavedStackPointer = 31;

// Which bits hold a signature depends on how the kernel is built, so the CPU is
// asked. It needs no key for that.
inline Address without_signature(Address address) {
  asm("mov x30, %0\n"
      "hint #7\n"  // xpaclri. A CPU that cannot sign skips it.
      "mov %0, x30"
      : "+r"(address)
      :
      : "x30");
  return address;
}

inline std::uint64_t read_cycle_counter() {
  std::uint64_t ticks = 0;
  asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
}

}  // namespace gpuprof::arch
