#include "daemon/symbols/unwind/rule_reader.h"

#include <dwarf.h>

#include <array>
#include <cstdlib>
#include <span>

namespace gpuprof::symbols {
namespace {

// Where a caller's register is.
struct Whereabouts {
  enum Kind { kUndefined, kUnchanged, kOnStack, kInRegister, kComputed };

  Kind kind = kComputed;
  std::int32_t number = 0;  // An offset from the caller's sp, or a register.
};

Whereabouts whereabouts_of(Dwarf_Frame* frame, int number) {
  std::array<Dwarf_Op, 3> room{};
  Dwarf_Op* first = nullptr;
  std::size_t count = 0;
  if (::dwarf_frame_register(frame, number, room.data(), &first, &count) != 0) {
    return {};
  }
  if (count == 0) {
    return {first == nullptr ? Whereabouts::kUnchanged
                             : Whereabouts::kUndefined};
  }
  const std::span steps(first, count);
  const auto operand = static_cast<std::int32_t>(steps.back().number);
  if (count == 1 && steps[0].atom == DW_OP_regx) {
    return {Whereabouts::kInRegister, operand};
  }
  if (steps[0].atom != DW_OP_call_frame_cfa) return {};
  if (count == 1) return {Whereabouts::kOnStack, 0};
  if (count == 2 && steps[1].atom == DW_OP_plus_uconst) {
    return {Whereabouts::kOnStack, operand};
  }
  return {};
}

RuleReader::Entry entry_from(Dwarf_Frame* frame) {
  using arch::Registers;
  const int column = ::dwarf_frame_info(frame, nullptr, nullptr, nullptr);
  const Whereabouts returns = whereabouts_of(frame, column);
  // libdw also calls any other column undefined that the entry leaves alone.
  if (returns.kind == Whereabouts::kUndefined &&
      column == Registers::kReturnAddress) {
    return {.is_root = true};
  }
  Dwarf_Op* base = nullptr;
  std::size_t count = 0;
  if (returns.kind == Whereabouts::kComputed ||
      ::dwarf_frame_cfa(frame, &base, &count) != 0 || count != 1 ||
      base->atom != DW_OP_bregx) {
    return {};
  }
  StepRule rule{.base = static_cast<int>(base->number),
                .offset = static_cast<std::int32_t>(base->number2),
                .return_address = returns.kind == Whereabouts::kInRegister
                                      ? returns.number
                                      : column};
  for (int number = 0; number < Registers::kStackPointer; ++number) {
    const Whereabouts saved = whereabouts_of(frame, number);
    if (saved.kind == Whereabouts::kOnStack) {
      rule.saved.push_back({number, saved.number});
    } else if (number == Registers::kFramePointer &&
               saved.kind != Whereabouts::kUnchanged) {
      return {};
    }
  }
  return {.rule = std::move(rule)};
}

}  // namespace

RuleReader::Entry RuleReader::read(const ElfFile& file, Address address) {
  const auto [table, added] =
      tables_.try_emplace(&file, nullptr, ::dwarf_cfi_end);
  if (added) table->second.reset(::dwarf_getcfi_elf(file.handle()));
  Dwarf_Frame* frame = nullptr;
  if (::dwarf_cfi_addrframe(table->second.get(), address, &frame) != 0) {
    return {};
  }
  const std::unique_ptr<Dwarf_Frame, void (*)(void*)> owner(frame, std::free);
  return entry_from(frame);
}

}  // namespace gpuprof::symbols
