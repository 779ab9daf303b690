#include "lib/arch/instructions.h"

#include <ucontext.h>

#include <algorithm>
#include <csignal>
#include <cstddef>

#include "lib/arch/aarch64/encoding.h"

namespace gpuprof::arch {
namespace {

constexpr std::int64_t kStep = Instruction::kSize;

Instruction instruction_at(std::span<const std::byte> code, std::size_t at) {
  return {load<std::uint32_t>(&code[at])};
}

// In instructions, if it is a direct jump.
std::optional<std::int64_t> jump_distance(Instruction instruction) {
  if (instruction.is(0xFC000000, 0x14000000)) {  // b
    return instruction.signed_field(0, 26);
  }
  if (instruction.is(0xFF000000, 0x54000000) ||  // b.cond
      instruction.is(0x7E000000, 0x34000000)) {  // cbz, cbnz
    return instruction.signed_field(5, 19);
  }
  if (instruction.is(0x7E000000, 0x36000000)) {  // tbz, tbnz
    return instruction.signed_field(5, 14);
  }
  return std::nullopt;
}

// Whether the instructions before `at` add an offset to a place in the function
// itself, as those of a switch do.
bool is_switch(std::span<const std::byte> function, std::size_t at) {
  constexpr std::size_t kReach = 4 * kStep;
  for (std::size_t back = kStep; back <= std::min(at, kReach); back += kStep) {
    if (instruction_at(function, at - back).is(0x9F000000, 0x10000000)) {
      return true;  // adr
    }
  }
  return false;
}

}  // namespace

std::optional<Call> call_before(std::span<const std::byte, kMaxCallBytes> code,
                                Address end) {
  if (end % kStep != 0) return std::nullopt;
  const Instruction instruction = instruction_at(code, 0);
  if (instruction.is_call()) {
    return Call{end + (instruction.signed_field(0, 26) - 1) * kStep};
  }
  if (instruction.is_indirect_call()) return Call{};
  return std::nullopt;
}

std::optional<Address> got_entry_of(
    std::span<const std::byte, kMaxPltEntryBytes> code, Address start) {
  constexpr std::uint32_t kLandingPad = 0xD503245F;  // bti c
  constexpr int kPageBits = 12;  // Those of adrp, whatever the kernel's are.
  const std::size_t at =
      instruction_at(code, 0).bits == kLandingPad ? kStep : 0;
  const Instruction page = instruction_at(code, at);
  const Instruction fetch = instruction_at(code, at + kStep);
  if (!page.is_page_address() || page.destination() != 16 ||
      !fetch.is(0xFFC003FF, 0xF9400211)) {  // ldr x17, [x16, #offset]
    return std::nullopt;
  }
  const std::int64_t pages = page.signed_field(5, 19) * 4 + page.field(29, 2);
  return ((((start + at) >> kPageBits) + pages) << kPageBits) +
         fetch.field(10, 12) * sizeof(Address);
}

Exits tail_jumps(std::span<const std::byte> function, Address start) {
  Exits exits;
  for (std::size_t at = 0; at + kStep <= function.size(); at += kStep) {
    const Instruction instruction = instruction_at(function, at);
    if (const auto distance = jump_distance(instruction)) {
      const Address offset = at + *distance * kStep;
      if (offset >= function.size()) exits.targets.push_back(start + offset);
    } else if (instruction.is_indirect_jump() && !is_switch(function, at)) {
      exits.indirect = true;
    }
  }
  return exits;
}

// The vDSO has it, and the kernel leaves its unwind entry out.
std::optional<Address> signal_context_offset(
    std::span<const std::byte, kSignalReturnBytes> code) {
  constexpr std::uint32_t kSelectSigreturn = 0xD2801168;  // mov x8, #139
  if (instruction_at(code, 0).bits != kSelectSigreturn ||
      instruction_at(code, kStep).bits != Instruction::kSystemCall) {
    return std::nullopt;
  }
  return sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs);
}

}  // namespace gpuprof::arch
