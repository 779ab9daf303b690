#include "lib/arch/instructions.h"

#include <algorithm>
#include <string_view>

namespace gpuprof::arch {
namespace {

constexpr unsigned kCall = 0xE8;
constexpr unsigned kJump = 0xE9;
constexpr unsigned kShortJump = 0xEB;
// The ModRM byte tells a call from a jump.
constexpr unsigned kIndirect = 0xFF;

unsigned operation_of(unsigned modrm) { return modrm >> 3 & 7; }

// The length of an indirect call, from its ModRM and SIB bytes.
std::size_t indirect_call_length(unsigned modrm, unsigned sib) {
  const unsigned mode = modrm >> 6;
  if (mode == 3) return 2;
  const bool has_sib = (modrm & 7) == 4;
  const bool absolute = mode == 0 && ((has_sib ? sib : modrm) & 7) == 5;
  const std::size_t displacement = mode == 2 || absolute ? 4 : mode;
  return (has_sib ? 3 : 2) + displacement;
}

std::string_view as_text(std::span<const std::byte> code) {
  return {reinterpret_cast<const char*>(code.data()), code.size()};
}

// Whether `code` ends soon after the stack frame was taken down.
bool follows_epilogue(std::span<const std::byte> code) {
  constexpr std::size_t kReach = 12;
  const std::string_view text =
      as_text(code.last(std::min(code.size(), kReach)));
  // pop %rbx, %rsp, %rbp, %rsi or %rdi (with a prefix, %r12 to %r15); leave;
  // add to %rsp.
  return text.find_first_of("\x5B\x5C\x5D\x5E\x5F\xC9") != text.npos ||
         text.find("\x48\x83\xC4") != text.npos;
}

}  // namespace

std::optional<Call> call_before(std::span<const std::byte, kMaxCallBytes> code,
                                Address end) {
  const auto from_end = [&](std::size_t distance) {
    return distance == 0
               ? 0U
               : std::to_integer<unsigned>(code[code.size() - distance]);
  };
  if (from_end(5) == kCall) {
    return Call{end + load<std::int32_t>(code.last<4>().data())};
  }
  for (std::size_t length = 2; length <= kMaxCallBytes; ++length) {
    const unsigned modrm = from_end(length - 1);
    if (from_end(length) == kIndirect && operation_of(modrm) == 2 &&
        indirect_call_length(modrm, from_end(length - 2)) == length) {
      return Call{};
    }
  }
  return std::nullopt;
}

std::optional<Address> got_entry_of(
    std::span<const std::byte, kMaxPltEntryBytes> code, Address start) {
  std::string_view text = as_text(code);
  if (text.starts_with("\xF3\x0F\x1E\xFA")) text.remove_prefix(4);  // endbr64
  if (text.starts_with("\xF2")) text.remove_prefix(1);              // bnd
  if (!text.starts_with("\xFF\x25")) return std::nullopt;
  const std::size_t operand = code.size() - text.size() + 2;
  return start + operand + 4 + load<std::int32_t>(&code[operand]);
}

Exits tail_jumps(std::span<const std::byte> function, Address start) {
  constexpr std::size_t kFramelessSize = 128;
  const auto byte = [&](std::size_t at) {
    return std::to_integer<unsigned>(function[at]);
  };
  Exits exits;
  const auto add = [&](std::size_t end, std::int64_t displacement) {
    const Address offset = end + displacement;
    if (offset >= function.size()) exits.targets.push_back(start + offset);
  };
  for (std::size_t at = 0; at + 1 < function.size(); ++at) {
    const bool conditional =
        at > 0 && byte(at - 1) == 0x0F && byte(at) >> 4 == 8;
    if ((byte(at) == kJump || conditional) && at + 5 <= function.size()) {
      add(at + 5, load<std::int32_t>(&function[at + 1]));
    } else if (byte(at) == kShortJump) {
      add(at + 2, load<std::int8_t>(&function[at + 1]));
    } else if (byte(at) == kIndirect && operation_of(byte(at + 1)) == 4 &&
               (at == 0 || byte(at - 1) != kIndirect)) {
      // After another 0xFF it is the end of a negative number. In the middle of
      // a function it is a switch.
      exits.indirect |= function.size() <= kFramelessSize ||
                        follows_epilogue(function.first(at));
    }
  }
  return exits;
}

// Handlers return to the C library, which has an unwind entry for that.
std::optional<Address> signal_context_offset(
    std::span<const std::byte, kSignalReturnBytes> /*code*/) {
  return std::nullopt;
}

}  // namespace gpuprof::arch
