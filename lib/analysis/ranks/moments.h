// What a thread that drives a job is doing, and whether that is waiting.
#pragma once

#include "lib/analysis/evidence/blame.h"

namespace gpuprof::analysis {

struct Moment {
  Nanos start = 0;
  Nanos end = 0;
  // On a GPU the caller of backward() only sleeps, so this is then a cell of
  // the autograd thread that works for it.
  const Cell* cell = nullptr;
  const Cell* own_cell = nullptr;  // Always of the thread itself.
  bool waits = false;              // For the GPU, or for other ranks.

  Nanos duration() const { return end - start; }
};

// Whether the thread itself sleeps in backward(), while an autograd thread
// works for it or DDP reduces its gradients.
bool sleeps_in_backward(const Evidence& evidence, const Moment& moment);

// In order. `cells` has each thread's, and stands in where there is no
// timeline, as in a dump.
std::vector<Moment> moments_of(const Evidence& evidence, std::uint32_t thread,
                               std::span<const std::vector<const Cell*>> cells);

}  // namespace gpuprof::analysis
