// The greenlets of gevent, eventlet and others, which all use one package.
#pragma once

#include <vector>

#include "lib/cpython/interpreters.h"
#include "lib/cpython/tasks/task.h"

namespace gpuprof::cpython {

struct ParkedGreenlets {
  std::vector<Task> tasks;
  bool is_whole = true;  // Otherwise some may be missing.
};

// Those that have started, and have switched to another. It costs one lookup
// unless the interpreter has imported greenlet.
ParkedGreenlets parked_greenlets(const Objects& objects, CodeCache& codes,
                                 const Interpreter& interpreter);

// Empty unless it stays parked meanwhile. `top_frame` is its Task's handle.
SuspendedStack greenlet_stack(const Objects& objects, CodeCache& codes,
                              Address top_frame);

}  // namespace gpuprof::cpython
