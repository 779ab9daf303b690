#pragma once

#include <array>
#include <memory>

#include "lib/os/memory.h"
#include "lib/os/proc/process.h"

namespace gpuprof::os {

// The program that a process runs now, until it execs or exits. Memory is read
// by pid, so whatever was read counts only if the image is current afterwards.
// For one thread at a time; another can be given a copy.
class ProgramImage {
 public:
  // Fails with errno set: ESRCH if the process has ended, else a refusal.
  // Throws OutOfDescriptors.
  static std::optional<ProgramImage> open(const Process& process);

  bool is_current();
  Memory& memory() { return memory_; }

 private:
  using Token = std::array<std::byte, 16>;

  explicit ProgramImage(pid_t pid) : memory_(pid) {}

  RemoteMemory memory_;
  std::shared_ptr<const Fd> address_space_;
  Address token_address_ = 0;
  Token token_{};
};

}  // namespace gpuprof::os
