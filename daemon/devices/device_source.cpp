#include "daemon/devices/device_source.h"

#include <algorithm>
#include <iterator>

#include "daemon/devices/nvml.h"

namespace gpuprof::devices {

void DeviceSource::begin(std::span<sampling::Target* const> targets,
                         Nanos opens, sampling::SampleBatch& batch) {
  opens_ = opens;
  for (sampling::Target* target : targets) target->refresh_agent();
  review(targets, batch);
}

void DeviceSource::take_readings(sampling::SampleBatch& batch) {
  if (!monitor_) return;
  std::ranges::move(monitor_->take_readings(),
                    std::back_inserter(batch.readings));
}

void DeviceSource::review(std::span<sampling::Target* const> targets,
                          sampling::SampleBatch& batch) {
  take_readings(batch);
  for (const sampling::Target* target : targets) {
    if (!target->agent().uses_cuda()) continue;
    if (!monitor_) monitor_.emplace(opens_, period_);
    monitor_->add_process(target->process().pid(), target->record().id());
  }
}

void DeviceSource::end(sampling::SampleBatch& batch) {
  take_readings(batch);
  if (monitor_ && Nvml::is_hung()) {
    batch.notices.emplace_back(notices::NvmlHung{});
  }
  monitor_.reset();
}

}  // namespace gpuprof::devices
