#include "lib/control/socket.h"

#include <fmt/core.h>
#include <sys/socket.h>

#include "lib/base/error.h"

namespace gpuprof::control {

sockaddr_un socket_address(const std::string& path) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  if (path.empty() || path.size() >= sizeof address.sun_path) {
    throw Error(ErrorCode::kUsage,
                fmt::format("'{}' cannot be the path of a socket", path),
                fmt::format("give --socket a path of 1 to {} bytes",
                            sizeof address.sun_path - 1));
  }
  path.copy(address.sun_path, path.size());
  return address;
}

os::Fd connect_to(const std::string& path) {
  const sockaddr_un address = socket_address(path);
  os::Fd socket(
      ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address),
                sizeof address) != 0) {
    return {};
  }
  return socket;
}

}  // namespace gpuprof::control
