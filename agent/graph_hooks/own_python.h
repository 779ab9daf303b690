#pragma once

#include <optional>

#include "agent/data/batch.h"

namespace gpuprof::agent::graph_hooks {

// A request with the interpreter that runs the calling thread, for when no
// daemon has found it. Empty unless that thread's stack reads well by its
// layout.
std::optional<Request> request_for_own_python();

}  // namespace gpuprof::agent::graph_hooks
