// One ptrace stop of one thread, from seizing it to letting it go.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>

#include "lib/arch/cpu.h"
#include "lib/os/file.h"

namespace gpuprof::os {

// The kernel ties a tracee to one thread of ours. Create, use and destroy this
// on a thread that has no other tracee and no child.
class Tracer {
 public:
  struct Result {
    bool refused = false;  // Another tracer has it, or ptrace is forbidden.
    std::optional<Nanos> pause = {};  // Empty if it never stopped.
    // The tracee was killed or cannot be stopped, and so cannot be detached.
    // Only the exit of the tracer's thread frees it.
    bool must_exit = false;
  };

  // Waits for as long as it takes the thread to stop, and calls `visit` while
  // it stands still. `before_sleep` is called if that takes more than a moment.
  Result stop(pid_t tid,
              const std::function<void(const arch::Registers&)>& visit,
              const std::function<void()>& before_sleep);

 private:
  Fd schedstat_ = open_at(AT_FDCWD, "/proc/thread-self/schedstat");
  int short_spins_left_ = 0;
};

}  // namespace gpuprof::os
