// What a worker gives up before it reads anything of a target's.
#pragma once

#include <sys/types.h>

namespace gpuprof::symbols::worker {

struct UserIds {
  uid_t uid;
  gid_t gid;
};

// Becomes `ids` if this is root, loses every capability, bounds its memory
// and arranges to die with the thread that started it. Throws WorkerError.
void drop_privileges(UserIds ids);

// Leaves only the system calls that work on memory and on descriptors that are
// already open: no paths, sockets, signals or processes. Does nothing on a
// kernel without seccomp filters.
void restrict_system_calls();

}  // namespace gpuprof::symbols::worker
