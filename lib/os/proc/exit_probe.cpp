#include "lib/os/proc/exit_probe.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <array>

namespace gpuprof::os {
namespace {

// The kernel's struct pidfd_info, which older headers lack.
struct PidfdInfo {
  static constexpr std::uint64_t kExit = 1 << 3;

  std::uint64_t mask = kExit;
  std::uint64_t cgroup = 0;
  std::array<std::uint32_t, 11> ids = {};
  std::int32_t wait_status = 0;
};
constexpr auto kGetPidfdInfo = _IOWR(0xFF, 11, PidfdInfo);
// The same on every CPU. The packages' agent is built on headers that lack it.
constexpr int kPidfdOpen = 434;

}  // namespace

ExitProbe::ExitProbe(const Process& process)
    : process_(process.duplicate()),
      pidfd_(static_cast<int>(::syscall(kPidfdOpen, process.pid(), 0))) {
  // Otherwise the pid may have been another's by then.
  if (!process_.stat()) pidfd_ = Fd();
}

std::optional<int> ExitProbe::wait_status() const {
  if (const auto stat = process_.stat()) return stat->wait_status;
  PidfdInfo info;
  if (::ioctl(pidfd_.get(), kGetPidfdInfo, &info) != 0 ||
      (info.mask & PidfdInfo::kExit) == 0) {
    return std::nullopt;
  }
  return info.wait_status;
}

}  // namespace gpuprof::os
