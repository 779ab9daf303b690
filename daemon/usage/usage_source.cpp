#include "daemon/usage/usage_source.h"

#include <utility>

namespace gpuprof::usage {

void UsageSource::begin(std::span<sampling::Target* const> targets, Nanos opens,
                        sampling::SampleBatch& batch) {
  monitor_.emplace(opens, period_, max_pause_);
  review(targets, batch);
}

// Not those of a target that has ended: they may be of its next program.
void UsageSource::take_readings(sampling::SampleBatch& batch) {
  UsageMonitor::Readings readings = monitor_->take_readings();
  for (v1::Usage& usage : readings.usage) {
    if (!watched_.contains(usage.process())) continue;
    batch.usage.push_back(std::move(usage));
  }
  for (v1::PageCount& count : readings.page_counts) {
    if (!watched_.contains(count.process())) continue;
    batch.page_counts.push_back(std::move(count));
  }
}

void UsageSource::review(std::span<sampling::Target* const> targets,
                         sampling::SampleBatch& batch) {
  std::set<std::uint32_t> ended = std::exchange(watched_, {});
  for (const sampling::Target* target : targets) {
    const std::uint32_t id = target->record().id();
    watched_.insert(id);
    if (ended.erase(id) == 0) monitor_->add_process(id, target->process());
  }
  for (const std::uint32_t id : ended) monitor_->remove_process(id);
  take_readings(batch);
}

void UsageSource::end(sampling::SampleBatch& batch) {
  for (const sampling::EndedProcess& ended : batch.ended_processes) {
    watched_.erase(ended.process);
  }
  monitor_->finish();
  take_readings(batch);
  monitor_.reset();
}

}  // namespace gpuprof::usage
