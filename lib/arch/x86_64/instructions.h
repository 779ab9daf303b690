// Recognises calls and jumps in x86-64 code by their bytes alone. It cannot
// tell where instructions begin, so it finds some that are not there.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "lib/base/bytes.h"

namespace gpuprof::arch {

struct Call {
  std::optional<Address> target;  // Empty for an indirect call.
};

inline constexpr std::size_t kMaxCallBytes = 7;
inline constexpr std::size_t kMaxPltEntryBytes = 11;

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

}  // namespace gpuprof::arch
