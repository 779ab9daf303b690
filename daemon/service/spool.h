#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>

#include "lib/base/error.h"
#include "lib/os/file.h"

namespace gpuprof::service {

// Holds a capture's bytes between the recorder and the client, so that a slow
// or suspended client never holds up the sampling. Its file has no name, and
// goes away with it.
class Spool {
 public:
  // With no directory, the bytes stay in memory.
  explicit Spool(const std::string& directory);

  // Throws Error when the disk is full, or the client is too far behind.
  void append(std::string_view bytes);
  void close(std::optional<Error> failure);

  // The next bytes, which may be none if `timeout` passes. Empty at the end, or
  // throws the failure that the spool was closed with.
  std::optional<std::string> take(Nanos timeout);

 private:
  std::string place_;
  os::Fd file_;
  std::mutex mutex_;
  std::condition_variable changed_;
  off_t written_ = 0;
  off_t taken_ = 0;
  bool closed_ = false;
  std::optional<Error> failure_;
};

}  // namespace gpuprof::service
