// With instructions.h, all that depends on the CPU's architecture.
#pragma once

#include <sys/types.h>

#include <array>
#include <optional>
#include <span>
#include <string>

#include "lib/base/bytes.h"

#if !defined(__x86_64__)
#error "gpuprof supports x86-64 only"
#endif

namespace gpuprof::arch {

inline constexpr std::string_view kArchitecture = "x86_64";
inline constexpr Address kPageSize = 4096;

// A leaf function may keep data this far below its stack pointer, and unwind
// entries still point there after an epilogue has popped a register.
inline constexpr Address kRedZone = 128;

// Where glibc and musl keep the thread's id, from its pthread_t.
inline constexpr std::array<Address, 2> kPthreadTidOffsets = {0x2d0, 0x30};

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

  void set(int number, Address value) { values_[number] = value; }
  std::optional<Address> get(int number) const {
    return number >= 0 && number < kCount ? values_[number] : std::nullopt;
  }
  Address sp() const { return values_[kStackPointer].value_or(0); }
  Address pc() const { return values_[kProgramCounter].value_or(0); }

 private:
  std::array<std::optional<Address>, kCount> values_;
};

// Reads the registers of a thread in a ptrace stop. If the stop made a system
// call fail with EINTR, arranges for that call to start again.
std::optional<Registers> take_over_stopped_thread(pid_t tid);

std::string syscall_name(long number);

}  // namespace gpuprof::arch
