#pragma once

#include <span>

#include "lib/os/file.h"

namespace gpuprof::symbols {

// A read-only mapping of a whole file. If the file shrinks meanwhile, the
// missing part reads as zeros instead of raising SIGBUS.
class MappedFile {
 public:
  // Empty if the file cannot be mapped.
  explicit MappedFile(const os::Fd& file);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }

  // Gives back the memory that reading `part` made resident.
  static void evict(std::span<const std::byte> part);

 private:
  std::span<std::byte> bytes_;
};

}  // namespace gpuprof::symbols
