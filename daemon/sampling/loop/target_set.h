#pragma once

#include <map>
#include <memory>
#include <vector>

#include "daemon/discovery/process_tree.h"
#include "daemon/sampling/loop/source_origins.h"
#include "daemon/sampling/target/target.h"

namespace gpuprof::sampling {

// A target for each Python program that discovery finds, for as long as that
// runs and may be sampled. It belongs to the sampling thread.
class TargetSet final : private discovery::ProcessTree::Observer {
 public:
  explicit TargetSet(CaptureContext& capture);

  // Attaches to the requested processes. Throws Error if none can be sampled;
  // if only some cannot, leaves notices in `batch`.
  void start(SampleBatch& batch);

  // Finds new processes and threads. Cheap enough for every tick.
  void follow(SampleBatch& batch, Nanos time);

  // Checks again that each target may be sampled, and describes it.
  void review(SampleBatch& batch, Nanos time);

  // Valid until the next follow() or review().
  const std::vector<Target*>& live() const { return live_; }
  // Whether there is nothing to sample, and nothing more can come.
  bool is_exhausted() const {
    return capture_.options.targets.all ? jobs_ended_ : tree_.is_empty();
  }
  const discovery::ProcessTree& tree() const { return tree_; }

 private:
  bool attach(const discovery::PythonProgram& program) override;
  void detach(pid_t pid) override;
  void review(Target& target, SampleBatch& batch, Nanos time);
  void release_ended();
  void list_live();
  void report_origins(SampleBatch& batch);

  CaptureContext& capture_;
  discovery::ProcessTree tree_;
  std::map<pid_t, std::unique_ptr<Target>> targets_;  // They refer to the tree.
  std::vector<Target*> live_;
  SourceOrigins origins_;
  decltype(Descriptions::source_origins) new_origins_;
  Nanos next_follow_ = 0;
  // Never with a duration: such a capture waits for the jobs' next step.
  bool jobs_ended_ = false;
};

}  // namespace gpuprof::sampling
