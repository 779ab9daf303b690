#pragma once

#include <optional>
#include <set>

#include "daemon/sampling/loop/event_source.h"
#include "daemon/usage/usage_monitor.h"

namespace gpuprof::usage {

// Adds each target's use of CPUs and memory to a capture. It belongs to the
// sampling thread.
class UsageSource final : public sampling::EventSource {
 public:
  explicit UsageSource(const sampling::Options& options)
      : period_(options.reading_period), max_pause_(options.max_pause) {}

  void begin(std::span<sampling::Target* const> targets, Nanos opens,
             sampling::SampleBatch& batch) override;
  void review(std::span<sampling::Target* const> targets,
              sampling::SampleBatch& batch) override;
  void end(sampling::SampleBatch& batch) override;

 private:
  void take_readings(sampling::SampleBatch& batch);

  Nanos period_;
  double max_pause_;
  std::optional<UsageMonitor> monitor_;
  std::set<std::uint32_t> watched_;
};

}  // namespace gpuprof::usage
