// Who may profile what. The daemon reads memory with root's rights, so these
// rules stand in for the kernel's.
#pragma once

#include <optional>

#include "lib/os/proc/process.h"

namespace gpuprof::service {

// Who makes a call. A plain value.
struct Caller {
  pid_t pid = 0;
  uid_t uid = 0;
  gid_t gid = 0;
  // The service runs in the caller's own process, and the kernel's checks
  // apply.
  bool embedded = false;
  // Otherwise the pids that it sends would mean other processes here.
  bool shares_pid_namespace = false;
  bool may_inject = true;
  // Over TCP, its certificate's name and its address.
  std::string remote = {};

  static Caller self();

  // As the kernel recorded it when the Unix socket connected.
  static std::optional<Caller> of_socket(int socket);
};

// "uid 1000 (pid 4242)", for the log.
std::string describe(const Caller& caller);

// Throws Error unless `caller` may load the agent into what it may profile.
void check_may_inject(const Caller& caller);

// Throws Error unless `caller` may profile the process.
void check_access(const Caller& caller, const os::Process& process,
                  const os::Status& status);

}  // namespace gpuprof::service
