#pragma once

#include <optional>

#include "daemon/devices/device_monitor.h"
#include "daemon/sampling/loop/event_source.h"

namespace gpuprof::devices {

// Adds NVML's readings to a capture, from when one of its targets has loaded
// CUDA. It belongs to the sampling thread.
class DeviceSource final : public sampling::EventSource {
 public:
  explicit DeviceSource(const sampling::Options& options)
      : period_(options.reading_period) {}

  void begin(std::span<sampling::Target* const> targets, Nanos opens,
             sampling::SampleBatch& batch) override;
  void review(std::span<sampling::Target* const> targets,
              sampling::SampleBatch& batch) override;
  void end(sampling::SampleBatch& batch) override;

 private:
  void take_readings(sampling::SampleBatch& batch);

  Nanos period_;
  Nanos opens_ = 0;
  std::optional<DeviceMonitor> monitor_;
};

}  // namespace gpuprof::devices
