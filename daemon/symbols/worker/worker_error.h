#pragma once

#include <stdexcept>

namespace gpuprof::symbols::worker {

// The other end has gone, or cannot be trusted any more. The text completes a
// sentence about the worker, as in "died".
struct WorkerError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

[[noreturn]] inline void throw_malformed() {
  throw WorkerError("sent nonsense");
}

}  // namespace gpuprof::symbols::worker
