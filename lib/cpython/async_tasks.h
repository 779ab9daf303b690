#pragma once

#include <string>
#include <vector>

#include "lib/cpython/interpreters.h"

namespace gpuprof::cpython {

struct AsyncTask {
  std::string name;
  std::vector<Frame> awaits;  // The task's own coroutine first.
};

// The asyncio tasks that are waiting or not yet started. Empty before 3.11.
std::vector<AsyncTask> suspended_tasks(const Objects& objects, CodeCache& codes,
                                       const Interpreter& interpreter);

}  // namespace gpuprof::cpython
