#include "daemon/owners/owner_source.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "lib/capture/roles.h"
#include "lib/os/descriptors.h"

namespace gpuprof::owners {
namespace {

// Null if the process has ended, or descriptors are short.
std::unique_ptr<ProcessOwners> owners_of(const sampling::Target& target) {
  try {
    auto image = os::ProgramImage::open(target.process());
    // Only then is the new image that of the program which we may read.
    if (!image || !target.image().is_current()) return nullptr;
    return std::make_unique<ProcessOwners>(target.record().id(),
                                           target.process(), std::move(*image),
                                           target.runtime());
  } catch (const os::OutOfDescriptors&) {
    return nullptr;
  }
}

// A worker's copy of the model is still its parent's memory.
bool may_own_tensors(const sampling::Target& target) {
  return target.agent().uses_pytorch() &&
         target.record().role() != capture::kDataLoaderWorker;
}

void add_results(OwnerMonitor::Results results, sampling::SampleBatch& batch) {
  std::ranges::move(results.records, std::back_inserter(batch.owners));
  std::ranges::move(results.notices, std::back_inserter(batch.notices));
}

}  // namespace

void OwnerSource::begin(std::span<sampling::Target* const> /*targets*/,
                        Nanos opens, sampling::SampleBatch& /*batch*/) {
  opens_ = opens;
}

void OwnerSource::review(std::span<sampling::Target* const> targets,
                         sampling::SampleBatch& batch) {
  if (now() < opens_) return;
  const std::set<std::uint32_t> before = std::exchange(watched_, {});
  for (const sampling::Target* target : targets) {
    const std::uint32_t id = target->record().id();
    if (before.contains(id)) {
      watched_.insert(id);
    } else if (may_own_tensors(*target) && target->agent().is_ready()) {
      auto owners = owners_of(*target);
      if (!owners) continue;
      if (!monitor_) monitor_.emplace();
      monitor_->add(std::move(owners));
      watched_.insert(id);
    }
  }
  if (monitor_) add_results(monitor_->take_results(), batch);
}

void OwnerSource::end(sampling::SampleBatch& batch) {
  if (!monitor_) return;
  monitor_->finish();
  add_results(monitor_->take_results(), batch);
  monitor_.reset();
}

void SnapshotOwnerSource::begin(std::span<sampling::Target* const> targets,
                                Nanos /*opens*/, sampling::SampleBatch& batch) {
  for (const sampling::Target* target : targets) {
    if (!may_own_tensors(*target) || !target->agent().uses_cuda()) continue;
    if (auto owners = owners_of(*target)) {
      processes_.push_back(std::move(owners));
    }
  }
  if (turn_ == Turn::kBefore) read(batch);
}

void SnapshotOwnerSource::end(sampling::SampleBatch& batch) {
  if (turn_ == Turn::kAfter) read(batch);
}

void SnapshotOwnerSource::read(sampling::SampleBatch& batch) {
  constexpr Nanos kLongestReadings = 3 * kSecond;
  const Nanos deadline = now() + kLongestReadings;
  for (const auto& owners : std::exchange(processes_, {})) {
    owners->read_all([deadline] { return now() > deadline; });
    if (auto record = owners->take_record()) {
      batch.owners.push_back(std::move(*record));
    }
    if (const auto notice = owners->notice(); notice && turn_ == Turn::kAfter) {
      batch.notices.push_back(*notice);
    }
  }
}

}  // namespace gpuprof::owners
