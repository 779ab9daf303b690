// For the tracer of a thread in a ptrace stop. Only lib/arch uses these.
#pragma once

#include <sys/ptrace.h>
#include <sys/types.h>

#include <csignal>
#include <span>

#include "lib/base/bytes.h"

namespace gpuprof::arch {

// As opposed to for a signal.
inline bool has_stopped_for_us(pid_t tid) {
  siginfo_t cause{};
  return ::ptrace(PTRACE_GETSIGINFO, tid, nullptr, &cause) == 0 &&
         cause.si_code == (SIGTRAP | PTRACE_EVENT_STOP << 8);
}

// Writes whole words, also to memory that is read-only.
inline bool poke(pid_t tid, Address place, std::span<const std::byte> bytes) {
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(long)) {
    if (::ptrace(PTRACE_POKEDATA, tid, place + at, load<long>(&bytes[at])) !=
        0) {
      return false;
    }
  }
  return true;
}

}  // namespace gpuprof::arch
