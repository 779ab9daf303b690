// Has PyTorch call the agent around each operator, for the length of a window.
#pragma once

#include "agent/data/batch.h"
#include "agent/operators/libtorch.h"
#include "lib/cpython/runtime.h"

namespace gpuprof::agent::operators {

// For whoever has opened the journal. To be repeated, since PyTorch may be
// imported later. `at_exit` is registered once, to run before PyTorch's
// callbacks are destroyed.
void install(const cpython::Runtime& python, const Request& request,
             void (*at_exit)());
// While the process exits, they are only switched off.
void remove(bool is_exiting);

// Null until install() has found it.
const Libtorch* libtorch();

// For pthread_atfork(), under the ForkGuard.
void before_fork();
void abandon();

}  // namespace gpuprof::agent::operators
