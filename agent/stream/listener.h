#pragma once

#include "agent/process/private_fd.h"

namespace gpuprof::agent {

// A Unix socket whose name is gone at once. It leaves nothing behind, and can
// be reached only through /proc, but that from any mount or network namespace.
// It belongs to the agent's thread.
class Listener {
 public:
  Listener();

  // The descriptor to connect through, or -1 with the cause in error().
  int handle() const { return inode_.get(); }
  int error() const { return error_; }

  // Waits for a connection. Empty if the program has closed the socket.
  PrivateFd accept() const;

 private:
  PrivateFd socket_;
  PrivateFd inode_;
  int error_ = 0;
};

}  // namespace gpuprof::agent
