// Two ways for lib/cpython to read the process that the agent lives in.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "agent/process/private_fd.h"
#include "lib/os/memory.h"

namespace gpuprof::agent {

template <typename T = std::byte>
T* pointer_to(Address address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// For what the calling thread's own frames keep alive.
class DirectMemory final : public os::Memory {
 public:
  std::size_t read_some(Address address, std::span<std::byte> into) override {
    if (address == 0) return 0;
    std::memcpy(into.data(), pointer_to(address), into.size());
    return into.size();
  }
};

// For what another thread may free at any moment. Not process_vm_readv(), for
// which a seccomp filter may kill the process.
class CheckedMemory final : public os::Memory {
 public:
  std::size_t read_some(Address address, std::span<std::byte> into) override {
    return std::max<ssize_t>(0, ::pread(file_.get(), into.data(), into.size(),
                                        static_cast<off_t>(address)));
  }

 private:
  PrivateFd file_{::open("/proc/self/mem", O_RDONLY | O_CLOEXEC)};
};

}  // namespace gpuprof::agent
