// What each thread of one process waits for, and which of the others can end
// that.
#pragma once

#include <optional>

#include "daemon/sampling/waits/process_waits.h"

namespace gpuprof::sampling {

// These three read nothing from the target. Only sleeps that began by
// `asleep_by` count.
std::optional<arch::UntimedWait> lasting_wait_of(TargetThread& thread,
                                                 Nanos asleep_by);
// Whether a thread but the main one waits for a lock, a thread or a future,
// which can hang while the rest of the process goes on.
bool has_thread_that_may_be_hung(Target& target, Nanos asleep_by);
// Whether it is multiprocessing's, and waits for work.
bool is_fork_server(const Target& target);

// From what the last tick saw, and the objects that the threads refer to.
ProcessWaits waits_of(Target& target, Nanos asleep_by);

// For a process that is not sampled, from its system calls alone.
ProcessWaits waits_of(const os::Process& process);

}  // namespace gpuprof::sampling
