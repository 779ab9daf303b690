// Finds out why the kernel refused access to a process. It says EPERM for half
// a dozen reasons, each with a different fix.
#pragma once

#include "lib/base/error.h"
#include "lib/os/proc/process.h"

namespace gpuprof::os {

// What decides whether this process may read and stop others.
struct Privileges {
  Status status;
  int yama_scope = 0;
  bool in_container = false;
  bool memory_reads_filtered = false;  // By seccomp.
  bool ptrace_filtered = false;

  static Privileges current();
  bool can_trace_any() const;
};

// Whether every user and group id of `target` is the given one.
bool owned_by(const Status& target, uid_t uid, gid_t gid);

// Why the memory of `target` cannot be read.
Error explain_read_refusal(const Process& target);

// Why thread `tid` cannot be stopped, though its memory can be read. Empty if
// nothing stands in the way any more.
std::optional<Error> explain_stop_refusal(const Process& target, pid_t tid);

Error no_such_process(pid_t pid);

}  // namespace gpuprof::os
