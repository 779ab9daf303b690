#pragma once

#include <map>
#include <mutex>
#include <thread>

#include "daemon/progress/optimizer_counter.h"
#include "daemon/sampling/loop/event_source.h"

namespace gpuprof::progress {

// Adds the counts of each training process's steps. The object belongs to the
// sampling thread, and reads the counters on one of its own, "steps".
class StepSource final : public sampling::EventSource {
 public:
  void begin(std::span<sampling::Target* const> targets, Nanos opens,
             sampling::SampleBatch& batch) override;
  void review(std::span<sampling::Target* const> targets,
              sampling::SampleBatch& batch) override;
  void end(sampling::SampleBatch& batch) override;

 private:
  // By the id of the process.
  using Counters = std::map<std::uint32_t, std::shared_ptr<OptimizerCounter>>;

  void count(const std::stop_token& stop);

  std::mutex mutex_;
  Counters counters_;  // Only the thread uses what they point to.
  std::vector<v1::StepCount> counts_;
  std::jthread thread_;
};

}  // namespace gpuprof::progress
