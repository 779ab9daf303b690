#include "agent/stream/listener.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cinttypes>
#include <cstdio>

#include "lib/os/clock.h"

namespace gpuprof::agent {
namespace {

// A container with a read-only root can still write to /dev/shm.
constexpr std::array kFolders = {"/dev/shm", "/tmp", "/run",
                                 "/var/tmp", "/dev", "."};

}  // namespace

Listener::Listener() {
  error_ = EMFILE;
  if (!PrivateFd::has_room()) return;
  socket_ = PrivateFd(
      ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  error_ = errno;
  for (const char* folder : kFolders) {
    if (!socket_) return;
    sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
    std::snprintf(address.sun_path, sizeof address.sun_path,
                  "%s/.gpuprof-%d-%" PRId64, folder, ::getpid(), now());
    if (::bind(socket_.get(), reinterpret_cast<sockaddr*>(&address),
               sizeof address) != 0) {
      error_ = errno;
      continue;
    }
    PrivateFd inode(::open(address.sun_path, O_PATH | O_CLOEXEC | O_NOFOLLOW));
    error_ = errno;
    ::unlink(address.sun_path);
    if (::listen(socket_.get(), 4) == 0) inode_ = std::move(inode);
    return;
  }
}

PrivateFd Listener::accept() const {
  while (socket_ && inode_) {
    pollfd wanted{socket_.get(), POLLIN, 0};
    if (::poll(&wanted, 1, -1) <= 0 || !socket_) continue;
    PrivateFd connection(::accept4(wanted.fd, nullptr, nullptr, SOCK_CLOEXEC));
    if (connection) return connection;
    sleep_for(100 * kMillisecond);  // Out of descriptors.
  }
  return {};
}

}  // namespace gpuprof::agent
