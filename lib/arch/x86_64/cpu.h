#pragma once

#include <elf.h>

#include <array>
#include <optional>
#include <string_view>

#include "lib/base/bytes.h"

namespace gpuprof::arch {

inline constexpr std::string_view kArchitecture = "x86_64";
inline constexpr Address kPageSize = 4096;

// A leaf function may keep data this far below its stack pointer, and unwind
// entries still point there after an epilogue has popped a register.
inline constexpr Address kRedZone = 128;

// Where glibc and musl keep the thread's id, from its pthread_t.
inline constexpr std::array<Address, 2> kPthreadTidOffsets = {0x2d0, 0x30};

inline constexpr unsigned char kElfByteOrder = ELFDATA2LSB;

// Types of dynamic relocations: a GOT entry for a PLT call, a GOT entry for an
// address, and a pointer within the object.
inline constexpr std::uint32_t kRelocationJumpSlot = R_X86_64_JUMP_SLOT;
inline constexpr std::uint32_t kRelocationGlobalData = R_X86_64_GLOB_DAT;
inline constexpr std::uint32_t kRelocationRelative = R_X86_64_RELATIVE;

// The time stamp counter, which is also the clock of PyTorch's profiler.
inline std::uint64_t read_cycle_counter() { return __builtin_ia32_rdtsc(); }

// Registers by DWARF number. Of a sleeping thread, only two are known.
class Registers {
 public:
  static constexpr int kFramePointer = 6;
  static constexpr int kStackPointer = 7;
  static constexpr int kProgramCounter = 16;
  static constexpr int kCount = 17;

  Registers() = default;
  Registers(Address sp, Address pc) {
    set(kStackPointer, sp);
    set(kProgramCounter, pc);
  }

  void set(int number, std::optional<Address> value) {
    values_[number] = value;
  }
  std::optional<Address> get(int number) const {
    return number >= 0 && number < kCount ? values_[number] : std::nullopt;
  }
  Address sp() const { return values_[kStackPointer].value_or(0); }
  Address pc() const { return values_[kProgramCounter].value_or(0); }

 private:
  std::array<std::optional<Address>, kCount> values_;
};

// For unwinding by a scan of the stack. A call pushes its return address, and a
// function that uses a frame pointer then pushes its caller's.
constexpr Address caller_sp(Address return_address_slot) {
  return return_address_slot + sizeof(Address);
}
constexpr Address saved_frame_pointer_slot(Address return_address_slot) {
  return return_address_slot - sizeof(Address);
}

}  // namespace gpuprof::arch
