#pragma once

#include <memory>
#include <span>
#include <vector>

#include "daemon/sampling/target/target.h"

namespace gpuprof::sampling {

// Adds to a capture what stacks cannot tell, such as the events of agents or
// the readings of GPUs. The sampling thread owns it and makes every call.
class EventSource {
 public:
  virtual ~EventSource() = default;

  // The window opens at `opens`, or if that is zero, once every source has
  // returned from this.
  virtual void begin(std::span<Target* const> targets, Nanos opens,
                     SampleBatch& batch) = 0;
  // After each round of samples, in which some targets may have ended.
  virtual void tick(std::span<Target* const> /*targets*/,
                    SampleBatch& /*batch*/) {}
  // Once a batch, after the targets have been checked and described.
  virtual void review(std::span<Target* const> targets, SampleBatch& batch) = 0;
  // Its own threads push nothing to the sink once this has returned.
  virtual void end(SampleBatch& batch) = 0;
};

using EventSources = std::vector<std::unique_ptr<EventSource>>;

}  // namespace gpuprof::sampling
