// glibc gives a forked child the lock of dl_iterate_phdr() as it was, and the
// child would then hang in its first dlopen(). So a fork waits while the agent
// walks or patches the loaded objects.
#pragma once

namespace gpuprof::agent {

// One thread at a time has it. Never call dlopen(), dlsym() or dladdr() under
// it, since a library's constructor may fork.
class [[nodiscard]] ForkGuard {
 public:
  ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard();

  // For pthread_atfork(). The fork goes on after a second in any case, since
  // the guard's holder may be waiting for a lock of the forking thread's.
  static void before_fork();
  // In the parent and in the child. Returns whether the fork had the guard.
  static bool after_fork(bool in_child);
};

}  // namespace gpuprof::agent
