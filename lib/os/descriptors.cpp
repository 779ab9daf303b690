#include "lib/os/descriptors.h"

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <mutex>

#include "lib/base/text.h"

namespace gpuprof::os {
namespace {

// With a lower limit gRPC may run out of descriptors, and then it aborts.
constexpr int kMinLimit = 64;
constexpr const char* kRaiseLimit =
    "raise the hard limit (ulimit -Hn, or LimitNOFILE in a systemd unit)";

int descriptor_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<int>(std::min<rlim_t>(limit.rlim_cur, INT_MAX));
}

// Held from the opening of a connection's descriptor until it is kept or
// closed.
std::mutex& connection_mutex() {
  static std::mutex mutex;
  return mutex;
}

void require_connection_room(const Fd& fd) {
  if (!fd || !may_keep(fd.get(), DescriptorUse::kConnection)) {
    throw OutOfDescriptors();
  }
}

}  // namespace

bool may_keep(int fd, DescriptorUse use) {
  const int limit = descriptor_limit();
  const int reserve = std::clamp(limit / 16, kMinLimit / 4, 256);
  switch (use) {
    case DescriptorUse::kCache:
      return fd < limit / 4;
    case DescriptorUse::kTarget:
      return fd < limit - 2 * reserve;
    default:
      return fd < limit - reserve;
  }
}

OutOfDescriptors::OutOfDescriptors()
    : Error(ErrorCode::kBusy,
            fmt::format("too many open files (the limit is {})",
                        descriptor_limit()),
            std::string(kRaiseLimit) + ", or capture fewer processes at once") {
}

Fd duplicate_for_connection(const Fd& socket) {
  const std::scoped_lock lock(connection_mutex());
  Fd copy = socket.duplicate();
  require_connection_room(copy);
  return copy;
}

std::array<Fd, 2> socket_pair_for_connection() {
  const std::scoped_lock lock(connection_mutex());
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0,
                   ends.data()) != 0) {
    throw_if_out_of_descriptors();
    throw Error(ErrorCode::kFailed,
                "cannot create a socket: " + errno_text(errno));
  }
  Fd first(ends[0]);
  Fd second(ends[1]);
  require_connection_room(first);
  require_connection_room(second);
  return {std::move(first), std::move(second)};
}

void throw_if_out_of_descriptors() {
  if (errno == EMFILE || errno == ENFILE) throw OutOfDescriptors();
}

void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  if (descriptor_limit() < kMinLimit) {
    throw Error(
        ErrorCode::kFailed,
        fmt::format("the limit on open files is {}, and sampling needs {}",
                    descriptor_limit(), kMinLimit),
        kRaiseLimit);
  }
}

}  // namespace gpuprof::os
