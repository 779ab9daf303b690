#include "daemon/server/listener.h"

#include <fmt/core.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>

#include "lib/base/error.h"
#include "lib/base/owned.h"
#include "lib/base/text.h"

namespace gpuprof::server {
namespace {

struct Address {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  static Address of(int socket) {
    Address address;
    ::getsockname(socket, address.get(), &address.size);
    return address;
  }

  std::string text() {
    if (storage.ss_family == AF_UNIX) {
      return reinterpret_cast<sockaddr_un*>(&storage)->sun_path;
    }
    std::array<char, NI_MAXHOST> host{};
    std::array<char, NI_MAXSERV> port{};
    ::getnameinfo(get(), size, host.data(), host.size(), port.data(),
                  port.size(), NI_NUMERICHOST | NI_NUMERICSERV);
    std::string_view name = host.data();
    constexpr std::string_view kMappedIpv4 = "::ffff:";
    if (name.starts_with(kMappedIpv4)) name.remove_prefix(kMappedIpv4.size());
    return name.find(':') == std::string::npos
               ? fmt::format("{}:{}", name, port.data())
               : fmt::format("[{}]:{}", name, port.data());
  }
};

os::Fd open_socket(int family) {
  return os::Fd(
      ::socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

}  // namespace

Listener::Listener(const std::string& path) : own_path_(path) {
  const sockaddr_un address = control::socket_address(path);
  if (control::connect_to(path)) {
    throw Error(ErrorCode::kBusy,
                fmt::format("another daemon is listening on {}", path),
                "stop it, or pass another --socket");
  }
  // Left by a daemon that was killed.
  struct stat status {};
  if (errno == ECONNREFUSED && ::lstat(path.c_str(), &status) == 0 &&
      S_ISSOCK(status.st_mode)) {
    ::unlink(path.c_str());
  }

  socket_ = open_socket(AF_UNIX);
  // Not chmod(), which would follow a link that took the socket's place.
  const mode_t mask = ::umask(0111);
  const bool bound =
      ::bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address),
             sizeof address) == 0;
  ::umask(mask);
  if (!bound || ::listen(socket_.get(), SOMAXCONN) != 0) {
    throw Error(
        ErrorCode::kFailed,
        fmt::format("cannot listen on {}: {}", path, errno_text(errno)),
        "run gpuprofd as root, or pass --socket with a free path that you can "
        "write");
  }
}

Listener::Listener(const Endpoint& endpoint) {
  std::string host = endpoint.address;
  if (host.empty()) host = open_socket(AF_INET6) ? "::" : "0.0.0.0";
  addrinfo hints{};
  hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (::getaddrinfo(host.c_str(), std::to_string(endpoint.port).c_str(), &hints,
                    &found) != 0) {
    found = nullptr;
  }
  const Owned<addrinfo, ::freeaddrinfo> address(found);
  if (address) socket_ = open_socket(address->ai_family);

  const int on = 1;
  const int off = 0;
  ::setsockopt(fd(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  ::setsockopt(fd(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  if (!address || ::bind(fd(), address->ai_addr, address->ai_addrlen) != 0 ||
      ::listen(fd(), SOMAXCONN) != 0) {
    throw Error(ErrorCode::kFailed,
                fmt::format("cannot listen on port {} of {}: {}", endpoint.port,
                            host, errno_text(errno)),
                fmt::format("set {0}.port to a free port, and {0}.address to "
                            "one of this host's",
                            endpoint.table));
  }
}

Listener::Listener(os::Fd inherited) : socket_(std::move(inherited)) {
  ::fcntl(fd(), F_SETFL, O_NONBLOCK);
}

Listener::~Listener() {
  if (!own_path_.empty()) ::unlink(own_path_.c_str());
}

bool Listener::is_tcp() const {
  return Address::of(fd()).storage.ss_family != AF_UNIX;
}

std::string Listener::address() const { return Address::of(fd()).text(); }

Listener::Accepted Listener::accept() const {
  Address peer;
  os::Fd socket(
      ::accept4(fd(), peer.get(), &peer.size, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket) return {};
  return {std::move(socket), peer.text()};
}

}  // namespace gpuprof::server
