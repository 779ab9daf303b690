#pragma once

#include <vector>

#include "lib/cpython/interpreters.h"
#include "lib/cpython/tasks/task.h"

namespace gpuprof::cpython {

// The asyncio tasks that are waiting or not yet started. Empty before 3.11.
std::vector<Task> suspended_tasks(const Objects& objects, CodeCache& codes,
                                  const Interpreter& interpreter);

// The coroutine and all that it awaits. Empty if it is running or has ended.
SuspendedStack await_chain(const Objects& objects, CodeCache& codes,
                           Address coroutine);

}  // namespace gpuprof::cpython
