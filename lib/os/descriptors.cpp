#include "lib/os/descriptors.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <climits>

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
