#pragma once

#include <string>

#include "lib/os/file.h"

namespace gpuprof::store {

// A folder of the daemon's own, in which nothing that another user has put
// there is followed. It never changes after it is made, so any thread may use
// it.
class PrivateDirectory {
 public:
  // Makes it if need be, or throws Error.
  explicit PrivateDirectory(std::string path);

  const std::string& path() const { return path_; }
  int fd() const { return directory_.get(); }

  // Only a regular file that this user owns. A failure leaves errno set.
  os::Fd open(const std::string& name, int flags) const;

  [[noreturn]] void fail(const std::string& reason) const;

 private:
  std::string path_;
  os::Fd directory_;
};

}  // namespace gpuprof::store
