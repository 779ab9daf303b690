#include "daemon/progress/step_source.h"

#include "lib/capture/roles.h"
#include "lib/os/sleep.h"

namespace gpuprof::progress {
namespace {

bool may_train(const sampling::Target& target) {
  const v1::Process& record = target.record();
  return record.pytorch() && record.role() != capture::kDataLoaderWorker &&
         record.role() != capture::kLauncher && target.interpreter() != 0;
}

}  // namespace

void StepSource::begin(std::span<sampling::Target* const> /*targets*/,
                       Nanos /*opens*/, sampling::SampleBatch& /*batch*/) {}

void StepSource::review(std::span<sampling::Target* const> targets,
                        sampling::SampleBatch& batch) {
  const std::lock_guard lock(mutex_);
  Counters before = std::exchange(counters_, {});
  for (sampling::Target* target : targets) {
    const std::uint32_t id = target->record().id();
    if (may_train(*target) &&
        counters_.insert(before.extract(id)).position == counters_.end()) {
      counters_[id] = std::make_shared<OptimizerCounter>(
          target->process(),
          sampling::Program{target->process().pid(), target->image(),
                            target->runtime(), target->interpreter()});
    }
  }
  batch.step_counts = std::exchange(counts_, {});
  if (!counters_.empty() && !thread_.joinable()) {
    thread_ = std::jthread(std::bind_front(&StepSource::count, this));
  }
}

void StepSource::end(sampling::SampleBatch& batch) {
  thread_ = {};
  batch.step_counts = std::move(counts_);
}

void StepSource::count(const std::stop_token& stop) {
  ::pthread_setname_np(::pthread_self(), "steps");
  const std::function<bool()> is_late = [&stop] {
    return stop.stop_requested();
  };
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    const Counters current = counters_;
    lock.unlock();
    Nanos period = kSecond;
    // Searches in a row would make a process that trains seem to have stalled.
    const Nanos searches_end = now() + 100 * kMillisecond;
    for (const auto& [id, counter] : current) {
      try {
        if (const auto steps = counter->read(now() < searches_end, is_late)) {
          const std::lock_guard guard(mutex_);
          v1::StepCount& record = counts_.emplace_back();
          record.set_process(id);
          // Finer digits would only cost room on the disk.
          record.set_time_ns(now() & ~Nanos{(1 << 21) - 1});
          record.set_steps(*steps);
        }
      } catch (const std::exception&) {
        // Descriptors or memory were short. A count loses nothing by a missed
        // reading.
      }
      period = std::min(period, counter->period());
    }
    sleep_for(period, stop);
  }
}

}  // namespace gpuprof::progress
