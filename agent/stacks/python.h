// The interpreter that the agent lives beside. Nothing here takes the GIL.
#pragma once

#include <optional>

#include "agent/data/batch.h"
#include "agent/process/own_memory.h"
#include "lib/cpython/runtime.h"

namespace gpuprof::agent {

// Empty if this agent does not know the version that the daemon found.
std::optional<cpython::Runtime> runtime_of(const Request& request);

// Finds the job's own users of CUPTI in its Python modules. The tracer's mutex
// guards it.
class JobProfilers {
 public:
  explicit JobProfilers(const cpython::Runtime& runtime) : runtime_(runtime) {}

  bool torch_profiler_is_on();
  // Whether NVIDIA's bindings of CUPTI are imported. It is cheap while the
  // number of modules stays the same.
  bool has_cupti_python();

 private:
  bool find_interpreter();

  cpython::Runtime runtime_;
  std::optional<CheckedMemory> memory_;  // Opened once CUDA is in use.
  Address interpreter_ = 0;
  std::uint64_t modules_ = 0;
  bool has_cupti_python_ = false;
};

}  // namespace gpuprof::agent
