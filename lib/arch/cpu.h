// Registers, pages, ELF types and the cycle counter.
#pragma once

#include <array>
#include <optional>

#if defined(__x86_64__)
#include "lib/arch/x86_64.h"
#elif defined(__aarch64__) && defined(__AARCH64EL__)
#include "lib/arch/aarch64.h"
#else
#error "gpuprof supports x86-64 and little-endian aarch64 only"
#endif

namespace gpuprof::arch {

// page_size() is a multiple of this. So an aligned block of this size is either
// all mapped or not at all.
inline constexpr Address kMinPageSize = 4096;

inline Address page_start(Address address) {
  return address & ~(page_size() - 1);
}
inline Address page_end(Address address) {
  return page_start(address + page_size() - 1);
}

inline constexpr unsigned char kElfByteOrder = ELFDATA2LSB;

// Registers by DWARF number. Of a sleeping thread, /proc tells only two.
class Registers : public RegisterNumbers {
 public:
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

// Whether a call leaves its return address in a register, not on the stack.
inline constexpr bool kHasLinkRegister =
    Registers::kReturnAddress != Registers::kProgramCounter;

// A function that uses a frame pointer saves its caller's just below the return
// address.
constexpr Address saved_frame_pointer_slot(Address return_address_slot) {
  return return_address_slot - sizeof(Address);
}

}  // namespace gpuprof::arch
