#include "daemon/sampling/loop/target_set.h"

#include <algorithm>
#include <iterator>

#include "lib/os/descriptors.h"

namespace gpuprof::sampling {
namespace {

constexpr Nanos kFollowPeriod = 2 * kMillisecond;

}  // namespace

void TargetSet::start(SampleBatch& batch) {
  births_.saw_birth();
  scout_.start();
  take_finds(batch);
}

Target* TargetSet::with_pid(pid_t pid) const {
  const auto found = targets_.find(pid);
  return found == targets_.end() ? nullptr : found->second.get();
}

void TargetSet::take_finds(SampleBatch& batch) {
  std::optional<Scout::Finds> finds = scout_.take_finds();
  if (!finds) return;
  const Nanos time = now();
  for (std::unique_ptr<Target>& target : finds->targets) {
    const os::Process& process = target->process();
    target->note_stop(process.status().value_or(os::Status{}), time);
    targets_[process.pid()] = std::move(target);
  }
  std::ranges::move(finds->origins,
                    std::back_inserter(batch.descriptions.source_origins));
  std::ranges::move(finds->notices, std::back_inserter(batch.notices));
  is_exhausted_ = finds->is_exhausted;
  list_live();
}

void TargetSet::release_ended() {
  if (std::ranges::none_of(live_, &Target::has_ended)) return;
  for (const Target* target : live_) {
    if (!target->has_ended()) continue;
    const pid_t pid = target->process().pid();
    targets_.erase(pid);
    scout_.release(pid);
  }
  list_live();
}

void TargetSet::list_live() {
  live_.clear();
  for (const auto& [pid, target] : targets_) live_.push_back(target.get());
  capture_.targets = static_cast<int>(live_.size());
}

void TargetSet::follow(SampleBatch& batch, Nanos time) {
  if (time < next_follow_) return;
  next_follow_ = time + kFollowPeriod;
  if (births_.saw_birth()) {
    ++capture_.births;
    scout_.note_birth();
  }
  release_ended();
  take_finds(batch);
}

void TargetSet::review(Target& target, SampleBatch& batch, Nanos time) {
  const auto status = target.process().status();
  if (!status || status->process_ended()) return target.end(batch);
  if (!target.confirm(batch)) return;
  const std::string role = target.record().role();
  try {
    capture_.options.targets.check_access(target.process(), *status);
    target.describe(batch, *status, time);
  } catch (const os::OutOfDescriptors&) {
    throw;
  } catch (const Error&) {
    target.end(batch);  // The next attempt to attach will say why.
  }
  if (target.record().role() != role) {
    scout_.note_role(target.process().pid(), target.record().role());
  }
  Target* parent = with_pid(status->parent);
  if (target.record().has_rank() && parent != nullptr) {
    parent->note_child_with_rank();
  }
}

void TargetSet::review(SampleBatch& batch, Nanos time) {
  for (Target* target : live_) {
    if (target->is_description_due(time)) review(*target, batch, time);
  }
  release_ended();
}

void TargetSet::finish(SampleBatch& batch) {
  review(batch, now());
  for (Target* target : live_) target->await_labels();
  // Twice more, since a launcher is known by its children's labels.
  review(batch, now());
  review(batch, now());
  scout_.finish();
  if (auto finds = scout_.take_finds()) {
    std::ranges::move(finds->notices, std::back_inserter(batch.notices));
  }
}

}  // namespace gpuprof::sampling
