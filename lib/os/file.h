#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/os/clock.h"

namespace gpuprof::os {

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() {
    if (fd_ >= 0) ::close(fd_);
  }

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  Fd duplicate() const { return Fd(::fcntl(fd_, F_DUPFD_CLOEXEC, 0)); }

 private:
  int fd_ = -1;
};

// Every function here leaves the cause of a failure in errno.

Fd open_at(int directory, const std::string& path, int flags = O_RDONLY,
           mode_t mode = 0);

// Opens a regular file for reading. Anything else is never opened, because a
// FIFO would block and a device may act.
Fd open_regular(int directory, const std::string& path);

// The same, resolving `path` and its symbolic links as if `root` were "/".
Fd open_regular_in_root(int root, const std::string& path);

std::optional<std::string> read_file(const std::string& path,
                                     int directory = AT_FDCWD);
std::optional<std::string> read_link(const std::string& path,
                                     int directory = AT_FDCWD);

// The entries of a directory that are numbers, in ascending order.
std::vector<int> list_numbers(const std::string& path,
                              int directory = AT_FDCWD);

[[nodiscard]] bool write_all(int fd, std::string_view bytes);

// A negative timeout waits for ever.
bool wait_readable(int fd, Nanos timeout);

// A path by which this process can open `fd` again.
std::string path_of(int fd);

// A flag that one thread sets and others can wait or poll for.
class Event {
 public:
  Event();
  void set();
  bool wait(Nanos timeout) const { return wait_readable(fd(), timeout); }
  int fd() const { return fd_.get(); }

 private:
  Fd fd_;
};

}  // namespace gpuprof::os
