// Preloaded into a job, it holds up the agent's start as a busy kernel does.
#include <sys/syscall.h>
#include <unistd.h>

extern "C" int listen(int socket, int backlog) {
  ::usleep(700'000);
  return static_cast<int>(::syscall(SYS_listen, socket, backlog));
}
