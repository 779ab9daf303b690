#pragma once

#include <span>

#include "daemon/sampler/target.h"

namespace gpuprof::sampler {

// Gathers more about a capture's targets than the sampler does. It is called on
// the sampling thread, and may push batches of its own from any thread.
class Companion {
 public:
  virtual ~Companion() = default;

  // The window opens at `opens`, or if that is zero, when this returns.
  virtual void begin(std::span<Target* const> targets, Nanos opens,
                     Batch& batch) = 0;
  // Whenever the targets have been checked and described.
  virtual void review(std::span<Target* const> targets, Batch& batch) = 0;
  // It pushes nothing once this has returned.
  virtual void end(Batch& batch) = 0;
};

}  // namespace gpuprof::sampler
