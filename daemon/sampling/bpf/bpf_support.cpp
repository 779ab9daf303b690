#include "daemon/sampling/bpf/bpf_support.h"

#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "lib/base/text.h"
#include "lib/os/proc/process.h"
#include "lib/os/proc/thread_probe.h"

namespace gpuprof::sampling {
namespace {

using KernelVersion = std::array<int, 3>;

KernelVersion parse_kernel_version(std::string_view text) {
  KernelVersion version = {};
  const std::vector<int> numbers = version_numbers(text);
  std::copy_n(numbers.begin(), std::min(numbers.size(), version.size()),
              version.begin());
  return version;
}

// With hardened usercopy, these take a lock in bpf_probe_read_user(). In an
// interrupt, the code below may hold that lock, and the host then hangs.
bool may_deadlock(const KernelVersion& version) {
  const bool has_fix =
      version >= KernelVersion{6, 1, 40} && version < KernelVersion{6, 2, 0};
  return version >= KernelVersion{5, 19, 0} &&
         version < KernelVersion{6, 4, 0} && !has_fix;
}

bool has_bpf_capabilities() {
  const os::Status self = os::Process::self().status().value_or(os::Status{});
  return self.has_capability(CAP_SYS_ADMIN) ||
         (self.has_capability(CAP_BPF) && self.has_capability(CAP_PERFMON));
}

// Capabilities in any other user namespace do not count for BPF.
bool is_in_first_user_namespace() {
  const std::string map = os::read_file("/proc/self/uid_map").value_or("");
  return map.empty() || map.find(" 4294967295\n") != map.npos;
}

}  // namespace

std::optional<Error> why_kernel_is_unfit(std::string_view release,
                                         std::string_view version) {
  // Debian 12's release is always 6.1.0. The version has the true one.
  constexpr std::string_view kDebian = " Debian ";
  const std::size_t debian = version.find(kDebian);
  const KernelVersion kernel = parse_kernel_version(
      debian == version.npos ? release
                             : version.substr(debian + kDebian.size()));
  if (kernel < KernelVersion{5, 15, 0}) {
    return Error(
        ErrorCode::kUnsupported,
        fmt::format("Linux {} is too old for the BPF sampler", release),
        "use Linux 5.15 or later");
  }
  if (may_deadlock(kernel)) {
    return Error(ErrorCode::kUnsupported,
                 fmt::format("Linux {} can hang when BPF reads a process's "
                             "memory in an interrupt",
                             release),
                 "use Linux 6.1.40 or a later 6.1, or 6.4 or later");
  }
  return std::nullopt;
}

std::optional<Error> why_no_bpf() {
  if (!os::ThreadProbe::sees_waits()) {
    return Error(ErrorCode::kUnsupported,
                 "this system, like gVisor, has no BPF for tracing",
                 "run the job on a Linux kernel");
  }
  utsname system{};
  ::uname(&system);
  if (auto unfit = why_kernel_is_unfit(system.release, system.version)) {
    return unfit;
  }
  if (!has_bpf_capabilities() || !is_in_first_user_namespace()) {
    return Error(ErrorCode::kDenied,
                 "the BPF sampler needs the host's CAP_BPF and CAP_PERFMON",
                 "start gpuprofd as root, or use sudo; give a container "
                 "--cap-add BPF --cap-add PERFMON");
  }
  if (::access("/sys/kernel/btf/vmlinux", R_OK) != 0) {
    return Error(ErrorCode::kUnsupported,
                 "the BPF sampler needs /sys/kernel/btf/vmlinux",
                 "use a kernel with CONFIG_DEBUG_INFO_BTF, and mount /sys");
  }
  return std::nullopt;
}

Error bpf_refusal(int error) {
  return {ErrorCode::kUnavailable,
          "the kernel refused the BPF sampler: " + errno_text(error),
          error == EPERM || error == ENOSYS
              ? "allow bpf() in the seccomp profile or the SystemCallFilter, "
                "and in any security module"
              : "check that the kernel is not locked down for confidentiality, "
                "or pass --sampler ptrace"};
}

}  // namespace gpuprof::sampling
