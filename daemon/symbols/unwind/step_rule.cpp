#include "daemon/symbols/unwind/step_rule.h"

namespace gpuprof::symbols {
namespace {

using arch::Registers;

// Symbols lie beyond all real addresses, and far apart. They are misaligned, so
// that an entry which rounds one gives no whole number of words.
constexpr Address kFirstSymbol = (Address{1} << 60) + 5;
constexpr Address kSymbolSpacing = Address{1} << 40;
constexpr Address kLoadedBit = Address{1} << 62;

constexpr Address symbol_of(int number) {
  return kFirstSymbol + number * kSymbolSpacing;
}

std::optional<std::int32_t> distance(Address from, Address to) {
  const auto bytes = static_cast<std::int64_t>(to - from);
  if (bytes != static_cast<std::int32_t>(bytes) ||
      bytes % sizeof(Address) != 0) {
    return std::nullopt;
  }
  return static_cast<std::int32_t>(bytes);
}

}  // namespace

Registers symbolic_registers(Address pc) {
  Registers registers;
  for (int number = 0; number < Registers::kCount; ++number) {
    registers.set(number, symbol_of(number));
  }
  registers.set(Registers::kProgramCounter, pc);
  return registers;
}

std::optional<Address> symbolic_word_at(Address address) {
  if (address < symbol_of(-1) || address > symbol_of(Registers::kCount)) {
    return std::nullopt;
  }
  return address | kLoadedBit;
}

std::optional<StepRule> rule_from(const Registers& caller) {
  std::optional<StepRule> rule;
  for (int number = 0; number < Registers::kCount; ++number) {
    if (const auto offset = distance(symbol_of(number), caller.sp())) {
      rule = {number, *offset};
    }
  }
  for (int number = 0; rule && number < Registers::kCount; ++number) {
    const Address value = caller.get(number).value_or(0);
    if (number == Registers::kStackPointer || value == symbol_of(number)) {
      continue;
    }
    const auto offset = distance(caller.sp() | kLoadedBit, value);
    if (!offset) return std::nullopt;
    rule->saved.push_back({number, *offset});
  }
  return rule;
}

}  // namespace gpuprof::symbols
