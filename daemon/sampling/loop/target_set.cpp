#include "daemon/sampling/loop/target_set.h"

#include <algorithm>
#include <iterator>

#include "lib/os/descriptors.h"

namespace gpuprof::sampling {
namespace {

constexpr Nanos kShortestFollowPeriod = 2 * kMillisecond;
constexpr Nanos kLongestFollowPeriod = 250 * kMillisecond;

}  // namespace

TargetSet::TargetSet(CaptureContext& capture)
    : capture_(capture), tree_(capture.options.targets, *this) {}

void TargetSet::start(SampleBatch& batch) {
  const Options& options = capture_.options;
  tree_.start(options.delay + (options.start == 0 ? 0 : options.start - now()),
              batch.notices);
  report_origins(batch);
  list_live();
}

bool TargetSet::attach(const discovery::PythonProgram& program) {
  auto target = std::make_unique<Target>(
      capture_, program, program.process.status().value_or(os::Status{}));
  // Before the image is checked, or it could have another program's rights.
  auto origin =
      capture_.options.source ? origins_.of(program.process) : nullptr;
  // A vfork() child sees its parent's interpreter, but has no thread in it.
  if (!target->threads().has_python_thread() || !program.image.is_current()) {
    return false;
  }
  if (origin) {
    new_origins_.emplace_back(target->record().id(), std::move(origin));
  }
  targets_[program.process.pid()] = std::move(target);
  return true;
}

void TargetSet::detach(pid_t pid) { targets_.erase(pid); }

void TargetSet::release_ended() {
  for (auto next = targets_.begin(); next != targets_.end();) {
    const auto entry = next++;  // The release erases it.
    if (entry->second->has_ended()) tree_.release(entry->first);
  }
}

void TargetSet::report_origins(SampleBatch& batch) {
  std::ranges::move(new_origins_,
                    std::back_inserter(batch.descriptions.source_origins));
  new_origins_.clear();
}

void TargetSet::list_live() {
  live_.clear();
  for (const auto& [pid, target] : targets_) live_.push_back(target.get());
  capture_.targets = static_cast<int>(live_.size());
}

void TargetSet::follow(SampleBatch& batch, Nanos time) {
  if (time < next_follow_) return;
  if (tree_.discover_if_due(time)) {
    for (Target* target : live_) target->find_new_threads();
  }
  // On a host that forks all the time, this must not crowd out the sampling.
  const Nanos cost = now() - time;
  next_follow_ =
      time + std::clamp(4 * cost, kShortestFollowPeriod, kLongestFollowPeriod);
  release_ended();
  tree_.attach_due(time, batch.notices);
  report_origins(batch);
  list_live();
}

void TargetSet::review(Target& target, SampleBatch& batch, Nanos time) {
  const auto status = target.process().status();
  if (!status || status->process_ended()) return target.end(batch);
  if (!target.confirm(batch)) return;
  try {
    capture_.options.targets.check_access(target.process(), *status);
    target.describe(batch, *status, time);
  } catch (const os::OutOfDescriptors&) {
    throw;
  } catch (const Error&) {
    target.end(batch);  // The next attempt to attach will say why.
  }
  tree_.note_role(target.process().pid(), target.record().role());
  const auto parent = targets_.find(status->parent);
  if (target.record().has_rank() && parent != targets_.end()) {
    parent->second->note_child_with_rank();
  }
}

void TargetSet::review(SampleBatch& batch, Nanos time) {
  for (const auto& [pid, target] : targets_) review(*target, batch, time);
  release_ended();
  list_live();
  tree_.review(batch.notices);
  jobs_ended_ = capture_.options.duration == 0 && tree_.jobs_have_ended();
}

}  // namespace gpuprof::sampling
