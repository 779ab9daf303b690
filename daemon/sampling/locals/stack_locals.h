// The variables of threads and tasks, whose frames are checked in their own
// ways.
#pragma once

#include <memory>
#include <span>

#include "daemon/sampling/locals/locals_reader.h"
#include "lib/cpython/tasks/task.h"

namespace gpuprof::sampling {

using StackReaders = std::span<const std::unique_ptr<cpython::StackReader>>;

// For the stacks that `readers` have just read, while their thread is stopped.
v1::Locals locals_of_stopped_thread(LocalsReader& reader, StackReaders readers);

// The same for one that may be running.
v1::Locals locals_of_thread(LocalsReader& reader, cpython::CodeCache& codes,
                            StackReaders readers);

v1::Locals locals_of_task(LocalsReader& reader, cpython::CodeCache& codes,
                          const cpython::Task& task);

}  // namespace gpuprof::sampling
