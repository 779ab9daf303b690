#include "lib/os/ptrace/refusal.h"

#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/ptrace.h>

#include <cerrno>

#include "lib/base/text.h"
#include "lib/os/memory.h"

namespace gpuprof::os {
namespace {

constexpr std::string_view kContainerFix =
    "start the container with --cap-add SYS_PTRACE (in Kubernetes, add "
    "SYS_PTRACE to securityContext.capabilities), or run gpuprof on the host";

Error seccomp_refusal(pid_t pid, std::string_view action,
                      std::string_view call) {
  return {ErrorCode::kDenied,
          fmt::format("cannot {} process {}: a seccomp filter forbids {}()",
                      action, pid, call),
          fmt::format("allow {} in the seccomp profile or the unit's "
                      "SystemCallFilter (Docker: --cap-add SYS_PTRACE)",
                      call)};
}

}  // namespace

Privileges Privileges::current() {
  Privileges self;
  self.status = Process::self().status().value_or(Status{});
  const std::string scope =
      read_file("/proc/sys/kernel/yama/ptrace_scope").value_or("0");
  self.yama_scope = parse_integer<int>(scope.substr(0, 1)).value_or(0);
  // Then not even sudo can give the capability.
  self.in_container =
      (self.status.bounding_capabilities >> CAP_SYS_PTRACE & 1) == 0;
  if (self.status.seccomp) {
    // Neither call can fail with anything else unless a filter answers it.
    self.memory_reads_filtered =
        !RemoteMemory(::getpid()).value<int>(reinterpret_cast<Address>(&self));
    self.ptrace_filtered =
        ::ptrace(PTRACE_INTERRUPT, ::getpid(), nullptr, nullptr) != 0 &&
        errno != ESRCH;
  }
  return self;
}

bool Privileges::can_trace_any() const {
  return status.has_capability(CAP_SYS_PTRACE);
}

bool owned_by(const Status& target, uid_t uid, gid_t gid) {
  return std::ranges::count(target.uids, uid) == std::ssize(target.uids) &&
         std::ranges::count(target.gids, gid) == std::ssize(target.gids);
}

Error no_such_process(pid_t pid) {
  return {ErrorCode::kNotFound, fmt::format("there is no process {}", pid),
          "list Python processes with `gpuprof ps`; a process in a container "
          "has another pid on the host"};
}

Error explain_read_refusal(const Process& target) {
  const pid_t pid = target.pid();
  const auto status = target.status();
  if (!status) return no_such_process(pid);
  if (status->process_ended()) {
    return {ErrorCode::kNotFound, fmt::format("process {} has exited", pid),
            "to profile a short job, start it with `gpuprof run -- COMMAND`"};
  }
  if (status->thread_ended()) {
    return {ErrorCode::kNotFound,
            fmt::format("the main thread of process {} has exited, and its "
                        "memory can no longer be read",
                        pid),
            "keep the main thread alive; join the other threads instead of "
            "calling pthread_exit()"};
  }
  if (!status->has_memory) {
    return {ErrorCode::kNotPython,
            fmt::format("process {} ({}) is a kernel thread, or is exiting",
                        pid, status->name),
            "list Python processes with `gpuprof ps`"};
  }

  const Privileges self = Privileges::current();
  if (self.memory_reads_filtered) {
    return seccomp_refusal(pid, "read", "process_vm_readv");
  }
  if (!RemoteMemory(::getpid()).value<pid_t>(reinterpret_cast<Address>(&pid)) &&
      errno == ENOSYS) {
    return {
        ErrorCode::kUnsupported,
        fmt::format("cannot read process {}: this system has no "
                    "process_vm_readv(), as older releases of gVisor have not",
                    pid),
        "use a newer gVisor, or run the job on a Linux kernel"};
  }
  const auto denied = [pid](std::string_view reason, std::string_view fix) {
    return Error(
        ErrorCode::kDenied,
        fmt::format("permission to read process {} is denied: {}", pid, reason),
        std::string(fix));
  };
  if (self.yama_scope >= 3) {
    return denied("Yama's ptrace_scope is 3, which forbids it to everyone",
                  "set kernel.yama.ptrace_scope to 2 or less and reboot");
  }
  if (!self.can_trace_any()) {
    const std::string privileged(
        self.in_container ? kContainerFix
                          : "run gpuprof with sudo, or start gpuprofd as root");
    const std::string as_root(self.in_container ? kContainerFix
                                                : "run gpuprof with sudo");
    const std::string lacking =
        self.in_container ? ", and this container lacks CAP_SYS_PTRACE" : "";
    if (!owned_by(*status, self.status.uids[1], self.status.gids[1])) {
      return denied(fmt::format("it belongs to another user (uid {}, gid {}){}",
                                status->uids[1], status->gids[1], lacking),
                    "become that user, or " + as_root);
    }
    if (!target.dumpable()) {
      return denied("it is not dumpable (a setuid program, or prctl)" + lacking,
                    as_root);
    }
    if ((status->permitted_capabilities &
         ~self.status.effective_capabilities) != 0) {
      return denied("it holds capabilities that gpuprof does not" + lacking,
                    as_root);
    }
    if (self.yama_scope > 0) {
      return denied(
          fmt::format("Yama's ptrace_scope is {}{}", self.yama_scope, lacking),
          privileged +
              (self.yama_scope == 1 ? "; or start the job with `gpuprof run`"
                                    : "") +
              "; or sysctl kernel.yama.ptrace_scope=0");
    }
  }
  return denied(
      "it is outside this user namespace, or a security module (SELinux, "
      "AppArmor) forbids it",
      "run gpuprof as root on the host, and look for denials in the audit log");
}

std::optional<Error> explain_stop_refusal(const Process& target, pid_t tid) {
  const auto status = target.thread_status(tid);
  if (!status || status->thread_ended()) return std::nullopt;
  if (status->tracer != 0) {
    const auto tracer = Process::open(status->tracer);
    const Status other =
        (tracer ? tracer->status() : std::nullopt).value_or(Status{});
    // Another capture of ours holds a thread for microseconds only.
    if (other.tgid == ::getpid() || other.tgid == 0) return std::nullopt;
    return Error(
        ErrorCode::kBusy,
        fmt::format("cannot stop running threads of process {}: {} (pid {}) is "
                    "tracing it",
                    target.pid(), other.name, other.tgid),
        fmt::format("detach {}, or pass --no-native", other.name));
  }
  if (Privileges::current().ptrace_filtered) {
    return seccomp_refusal(target.pid(), "stop running threads of", "ptrace");
  }
  return std::nullopt;
}

}  // namespace gpuprof::os
