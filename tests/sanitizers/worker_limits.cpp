// Linked into a sanitized gpuprofd, with --wrap=setrlimit.
#include <sys/resource.h>

extern "C" {

int __real_setrlimit(int resource, const rlimit* limit);

// A sanitizer's shadow memory counts as terabytes of data, so the symbol worker
// could allocate nothing under its limit. The rest of its confinement holds.
int __wrap_setrlimit(int resource, const rlimit* limit) {
  return resource == RLIMIT_DATA ? 0 : __real_setrlimit(resource, limit);
}
}
