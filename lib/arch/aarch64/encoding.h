// The few A64 instructions that gpuprof recognises.
#pragma once

#include <cstdint>

#include "lib/base/bytes.h"

namespace gpuprof::arch {

struct Instruction {
  static constexpr Address kSize = 4;
  static constexpr std::uint32_t kSystemCall = 0xD4000001;  // svc #0

  std::uint32_t bits = 0;

  bool is(std::uint32_t mask, std::uint32_t pattern) const {
    return (bits & mask) == pattern;
  }
  std::uint32_t field(int first, int count) const {
    return bits >> first & ((1U << count) - 1);
  }
  std::int64_t signed_field(int first, int count) const {
    return static_cast<std::int32_t>(bits << (32 - first - count)) >>
           (32 - count);
  }

  // Where most instructions name their registers.
  unsigned destination() const { return field(0, 5); }
  unsigned source() const { return field(5, 5); }
  unsigned second_source() const { return field(16, 5); }

  bool is_call() const { return is(0xFC000000, 0x94000000); }  // bl
  // blr and br, also with a signed address.
  bool is_indirect_call() const { return is(0xFEFFF000, 0xD63F0000); }
  bool is_indirect_jump() const { return is(0xFEFFF000, 0xD61F0000); }
  bool is_page_address() const { return is(0x9F000000, 0x90000000); }  // adrp
};

}  // namespace gpuprof::arch
