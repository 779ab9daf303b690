// Adds to a capture what its processes' models and optimizers hold. These
// belong to the sampling thread.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "daemon/owners/owner_monitor.h"
#include "daemon/sampling/loop/event_source.h"

namespace gpuprof::owners {

// For a window. It must end before the agents do: a tensor that it has seen is
// taken for older than the window unless an event allocated it.
class OwnerSource final : public sampling::EventSource {
 public:
  void begin(std::span<sampling::Target* const> targets, Nanos opens,
             sampling::SampleBatch& batch) override;
  void review(std::span<sampling::Target* const> targets,
              sampling::SampleBatch& batch) override;
  void end(sampling::SampleBatch& batch) override;

 private:
  Nanos opens_ = 0;
  std::optional<OwnerMonitor> monitor_;
  std::set<std::uint32_t> watched_;
};

// For a snapshot. One goes before the agents' source, and one after it.
class SnapshotOwnerSource final : public sampling::EventSource {
 public:
  enum class Turn : std::uint8_t { kBefore, kAfter };

  explicit SnapshotOwnerSource(Turn turn) : turn_(turn) {}

  void begin(std::span<sampling::Target* const> targets, Nanos opens,
             sampling::SampleBatch& batch) override;
  void review(std::span<sampling::Target* const> /*targets*/,
              sampling::SampleBatch& /*batch*/) override {}
  void end(sampling::SampleBatch& batch) override;

 private:
  void read(sampling::SampleBatch& batch);

  Turn turn_;
  std::vector<std::unique_ptr<ProcessOwners>> processes_;
};

}  // namespace gpuprof::owners
