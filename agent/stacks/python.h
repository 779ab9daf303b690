// The interpreter that the agent lives beside. Nothing here takes the GIL.
#pragma once

#include <optional>

#include "agent/data/batch.h"
#include "agent/process/own_memory.h"
#include "lib/cpython/runtime.h"

namespace gpuprof::agent {

// Empty if this agent does not know the version that the daemon found.
std::optional<cpython::Runtime> runtime_of(const Request& request);

// Whether torch.profiler is recording.
bool torch_profiler_is_on(const cpython::Runtime& runtime);

// Tells whether the program has imported NVIDIA's bindings of CUPTI. It is
// cheap while the number of modules stays the same.
class CuptiUserWatch {
 public:
  explicit CuptiUserWatch(const cpython::Runtime& runtime)
      : runtime_(runtime) {}

  bool has_one();

 private:
  cpython::Runtime runtime_;
  std::optional<CheckedMemory> memory_;  // Opened once CUDA is in use.
  Address interpreter_ = 0;
  std::uint64_t modules_ = 0;
  bool has_one_ = false;
};

}  // namespace gpuprof::agent
