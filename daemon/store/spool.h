#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>

#include "lib/base/error.h"
#include "lib/os/file.h"

namespace gpuprof::store {

// Holds the bytes of what is not stored between the recorder and the client, so
// that a slow or suspended client never holds up the sampling. They stay in
// memory, so a dump works on a full disk. The recording thread appends and
// closes, and the gRPC call's thread takes.
class Spool {
 public:
  Spool();

  // Throws Error when the client is too far behind.
  void append(std::string_view bytes);
  void close(std::optional<Error> failure);

  // The next bytes, which may be none if `timeout` passes. Empty at the end, or
  // throws the failure that the spool was closed with.
  std::optional<std::string> take(Nanos timeout);

 private:
  os::Fd file_;
  std::mutex mutex_;
  std::condition_variable changed_;
  off_t written_ = 0;
  off_t taken_ = 0;
  bool closed_ = false;
  std::optional<Error> failure_;
};

}  // namespace gpuprof::store
