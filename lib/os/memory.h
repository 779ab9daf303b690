// Reading another process's memory. Nothing read from it can be trusted: it may
// change between two bytes, and its owner may be hostile.
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <optional>
#include <span>
#include <vector>

#include "lib/base/bytes.h"

namespace gpuprof::os {

struct ReadRequest {
  Address address = 0;
  std::span<std::byte> into;
  bool done = false;
};

class Memory {
 public:
  virtual ~Memory() = default;

  // Reads up to the first unreadable page, and returns the number of bytes.
  virtual std::size_t read_some(Address address, std::span<std::byte> into) = 0;

  // Serves the requests in order, as close together in time as possible. One
  // that fails does not hold back the others.
  virtual void read_all(std::span<ReadRequest> requests);

  [[nodiscard]] bool read(Address address, std::span<std::byte> into) {
    return read_some(address, into) == into.size();
  }

  template <typename T>
  std::optional<T> value(Address address) {
    T result;
    if (!read(address, bytes_of(result))) return std::nullopt;
    return result;
  }

  // Null when unreadable, so that a walk along pointers simply ends there.
  Address pointer(Address address) {
    return value<Address>(address).value_or(0);
  }
};

// For one thread at a time.
class RemoteMemory final : public Memory {
 public:
  explicit RemoteMemory(pid_t pid) : pid_(pid) {}

  std::size_t read_some(Address address, std::span<std::byte> into) override;
  void read_all(std::span<ReadRequest> requests) override;

 private:
  std::size_t gather(std::span<const ReadRequest> requests);

  pid_t pid_;
  std::vector<iovec> local_;
  std::vector<iovec> remote_;
  std::vector<std::size_t> ends_;  // Of each request, among the bytes read.
};

}  // namespace gpuprof::os
