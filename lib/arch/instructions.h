// Recognises calls and jumps in machine code by their bytes alone. It cannot
// tell code from data, nor on x86-64 where instructions begin, so it finds some
// that are not there.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "lib/arch/cpu.h"

namespace gpuprof::arch {

struct Call {
  std::optional<Address> target;  // Empty for an indirect call.
};

// The call instruction that `code` ends with, if any. `end` is the address of
// the first byte after it.
std::optional<Call> call_before(std::span<const std::byte, kMaxCallBytes> code,
                                Address end);

// If `code` is a PLT entry, the address of the GOT entry that it jumps through.
std::optional<Address> got_entry_of(
    std::span<const std::byte, kMaxPltEntryBytes> code, Address start);

struct Exits {
  std::vector<Address> targets;  // Outside the function.
  bool indirect = false;
};

// The jumps by which a function may leave without returning.
Exits tail_jumps(std::span<const std::byte> function, Address start);

inline constexpr std::size_t kSignalReturnBytes = 8;

// If `code` is what a signal handler returns to, and needs this for lack of an
// unwind entry: how far above the stack pointer the interrupted registers lie.
// They are in the order of their DWARF numbers.
std::optional<Address> signal_context_offset(
    std::span<const std::byte, kSignalReturnBytes> code);

}  // namespace gpuprof::arch
