// For the tracer of a thread in a ptrace stop.
#pragma once

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/types.h>
#include <sys/uio.h>

#include <bit>
#include <cerrno>
#include <optional>

#include "lib/arch/aarch64/encoding.h"

namespace gpuprof::arch {

// `type` is an NT_ constant. Of a larger set, it reads the beginning.
template <typename Set>
std::optional<Set> get_register_set(pid_t tid, long type = NT_PRSTATUS) {
  Set set{};
  iovec buffer{&set, sizeof set};
  // The set of a 32-bit program is shorter.
  if (::ptrace(PTRACE_GETREGSET, tid, type, &buffer) != 0 ||
      buffer.iov_len != sizeof set) {
    return std::nullopt;
  }
  return set;
}

template <typename Set>
bool set_register_set(pid_t tid, Set set, long type = NT_PRSTATUS) {
  iovec buffer{&set, sizeof set};
  return ::ptrace(PTRACE_SETREGSET, tid, type, &buffer) == 0;
}

// Zero, which is no instruction, if it cannot be read.
inline Instruction peek_instruction(pid_t tid, Address address) {
  // An aligned word never reaches into the next page.
  errno = 0;
  const auto word = std::bit_cast<std::uint64_t>(
      ::ptrace(PTRACE_PEEKTEXT, tid, address & -sizeof(long), nullptr));
  if (errno != 0) return {};
  return {static_cast<std::uint32_t>(word >> address % sizeof(long) * 8)};
}

}  // namespace gpuprof::arch
