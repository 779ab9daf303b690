// The interpreter that the agent lives beside. Nothing here takes the GIL.
#pragma once

#include <optional>

#include "agent/batch.h"
#include "lib/cpython/runtime.h"

namespace gpuprof::agent {

// Empty if this agent does not know the version that the daemon found.
std::optional<cpython::Runtime> runtime_of(const Request& request);

// Whether torch.profiler is recording.
bool torch_profiler_is_on(const cpython::Runtime& runtime);

}  // namespace gpuprof::agent
