// Preloaded into gpuprof, it refuses other processes' memory as Yama does, for
// kernels that have no Yama.
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

extern "C" ssize_t process_vm_readv(pid_t pid, const void* local,
                                    unsigned long local_count,
                                    const void* remote,
                                    unsigned long remote_count,
                                    unsigned long flags) {
  if (pid == ::getpid()) {
    return ::syscall(SYS_process_vm_readv, pid, local, local_count, remote,
                     remote_count, flags);
  }
  errno = EPERM;
  return -1;
}
