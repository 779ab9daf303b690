#include "daemon/service/access.h"

#include <fmt/core.h>
#include <sys/socket.h>

#include "lib/os/ptrace/refusal.h"

namespace gpuprof::service {

Caller Caller::self() {
  return {.pid = ::getpid(),
          .uid = ::geteuid(),
          .gid = ::getegid(),
          .embedded = true,
          .shares_pid_namespace = true};
}

std::optional<Caller> Caller::of_socket(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    return std::nullopt;
  }
  // A peer outside our namespace has no pid here; one below it has two.
  const auto process = os::Process::open(peer.pid);
  const auto status = process ? process->status() : std::nullopt;
  const std::string space = process ? process->namespace_id("pid") : "";
  const bool shares =
      status && status->namespace_pid == peer.pid &&
      (space.empty() || space == os::Process::self().namespace_id("pid"));
  return Caller{.pid = peer.pid,
                .uid = peer.uid,
                .gid = peer.gid,
                .shares_pid_namespace = shares};
}

std::string describe(const Caller& caller) {
  return caller.remote.empty()
             ? fmt::format("uid {} (pid {})", caller.uid, caller.pid)
             : fmt::format("uid {} ({})", caller.uid, caller.remote);
}

void check_may_inject(const Caller& caller) {
  if (caller.may_inject) return;
  throw Error(ErrorCode::kDenied,
              fmt::format("{} may not inject the agent", describe(caller)),
              "leave out --inject, or have that right added to gpuprofd's "
              "configuration");
}

void check_access(const Caller& caller, const os::Process& process,
                  const os::Status& status) {
  if (caller.embedded || caller.uid == 0) return;
  const auto deny = [&](std::string_view reason) {
    throw Error(
        ErrorCode::kDenied,
        fmt::format("permission to profile process {} is denied to uid {}: {}",
                    process.pid(), caller.uid, reason),
        "run gpuprof with sudo, or as the process's own user");
  };
  if (!os::owned_by(status, caller.uid, caller.gid)) {
    deny("it belongs to another user or group");
  }
  // It is exiting, and has nothing left to read.
  if (!status.has_memory) return;
  if (!process.dumpable()) {
    deny("it is not dumpable (a setuid program, or prctl)");
  }
  if (status.permitted_capabilities != 0) deny("it holds capabilities");
}

}  // namespace gpuprof::service
