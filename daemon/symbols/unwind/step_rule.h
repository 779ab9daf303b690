// A step from a frame to its caller, in the form that nearly all code has.
// libunwind takes microseconds and two system calls for each step, even with
// its cache. So it is asked once for each address, about a frame whose
// registers and memory are symbols, and the answer is kept as a rule.
#pragma once

#include <optional>
#include <vector>

#include "lib/arch/cpu.h"

namespace gpuprof::symbols {

struct StepRule {
  struct Saved {
    int number = 0;
    std::int32_t offset = 0;  // From the caller's stack pointer.
  };

  // The caller's stack pointer is this register plus `offset`.
  int base = 0;
  std::int32_t offset = 0;
  std::vector<Saved> saved = {};  // All other registers keep their values.
  // The register that then holds it.
  int return_address = arch::Registers::kReturnAddress;
};

// The symbolic frame at `pc`.
arch::Registers symbolic_registers(Address pc);
// Empty for an address that no symbolic register is near.
std::optional<Address> symbolic_word_at(Address address);

// From the caller's registers, as a step from the symbolic frame gave them.
// Empty if no StepRule can say it.
std::optional<StepRule> rule_from(const arch::Registers& caller);

}  // namespace gpuprof::symbols
