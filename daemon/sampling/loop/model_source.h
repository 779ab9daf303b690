#pragma once

#include "daemon/sampling/loop/event_source.h"

namespace gpuprof::sampling {

// Gives the targets' surveys of modules their time, between two ticks.
class ModelSource final : public EventSource {
 public:
  void begin(std::span<Target* const> targets, Nanos opens,
             SampleBatch& batch) override;
  void review(std::span<Target* const> targets, SampleBatch& batch) override;
  void end(SampleBatch& /*batch*/) override {}

 private:
  void work_until(Nanos deadline, std::span<Target* const> targets);

  std::size_t next_ = 0;  // Whose turn it is.
};

}  // namespace gpuprof::sampling
