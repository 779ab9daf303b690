#pragma once

#include <map>
#include <memory>
#include <vector>

#include "daemon/sampling/loop/scout.h"

namespace gpuprof::sampling {

// A target for each Python program that the scout finds, for as long as that
// runs and may be sampled. It belongs to the sampling thread.
class TargetSet {
 public:
  explicit TargetSet(CaptureContext& capture)
      : capture_(capture), scout_(capture) {}

  // Attaches to the requested processes. Throws Error if none can be sampled;
  // if only some cannot, leaves notices in `batch`.
  void start(SampleBatch& batch);

  // Takes new processes, and looks out for more. Cheap enough for every tick.
  void follow(SampleBatch& batch, Nanos time);

  // Checks again that each target may be sampled, and describes it.
  void review(SampleBatch& batch, Nanos time);
  // The last review. The scout's tree needs no lock after it.
  void finish(SampleBatch& batch);

  // Valid until the next of the calls above.
  const std::vector<Target*>& live() const { return live_; }
  Target* with_pid(pid_t pid) const;
  // Whether there is nothing to sample, and nothing more can come.
  bool is_exhausted() const { return is_exhausted_; }
  Scout& scout() { return scout_; }

 private:
  void take_finds(SampleBatch& batch);
  void review(Target& target, SampleBatch& batch, Nanos time);
  void release_ended();
  void list_live();

  CaptureContext& capture_;
  Scout scout_;
  std::map<pid_t, std::unique_ptr<Target>> targets_;
  std::vector<Target*> live_;
  os::BirthWatch births_;
  Nanos next_follow_ = 0;
  bool is_exhausted_ = false;
};

}  // namespace gpuprof::sampling
