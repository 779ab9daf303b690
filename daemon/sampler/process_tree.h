#pragma once

#include <map>
#include <memory>

#include "daemon/sampler/selection.h"
#include "daemon/sampler/target.h"

namespace gpuprof::sampler {

// The processes that a capture covers, as they are born, exec and exit. Those
// that do not run Python are watched too: they may yet, or their children may.
class ProcessTree {
 public:
  explicit ProcessTree(CaptureContext& capture);

  // Finds the requested processes. Throws Error if none can be sampled; if only
  // some cannot, leaves notices in `batch`. A job has until the window opens to
  // start Python, and if that is far off, this does not wait for it.
  void start(Batch& batch);

  // Cheap enough for every tick.
  void follow(Batch& batch, Nanos time);

  // Checks again that each target may be sampled, and describes it.
  void review(Batch& batch, Nanos time);

  const std::vector<Target*>& targets() const { return targets_; }
  bool is_empty() const {
    return capture_.options.all ? jobs_ended_ : members_.empty();
  }
  bool found_python() const { return found_python_; }
  // Empty unless processes were left out for lack of descriptors.
  std::optional<Error> why_some_are_missing() const;
  // Empty unless jobs were asked for, and have shown nothing to sample.
  std::optional<Error> why_no_job_matches() const;
  const Selection& selection() const { return selection_; }

 private:
  struct Member {
    os::Process process;
    pid_t root;  // The requested process that it descends from, or zero.
    // A second descriptor, so that the last ones do not go to processes that
    // then cannot be read.
    std::optional<os::Process> room_for_image = {};
    std::optional<os::ProgramImage> image = {};
    std::unique_ptr<Target> target = {};
    std::optional<Error> problem =
        {};  // Why it has no target, if not for lack of Python.
    bool problem_lasts = false;  // The attempt before had one too.
    bool problem_reported = false;
    bool dormant = false;
    std::uint64_t library_kib = 0;
    Nanos next_attempt = 0;
    Nanos backoff = 0;
  };

  void add_root(pid_t pid);
  void await_python(const std::vector<pid_t>& roots);
  void discover(Nanos time);
  bool ids_were_allocated();
  void attach(Member& member, Nanos time);
  void attach_due(Batch& batch, Nanos time);
  std::optional<Error> failure_of(pid_t root) const;
  bool may_start_soon(pid_t root) const;
  static bool is_starting(const Member& member);
  void list_targets();

  CaptureContext& capture_;
  Selection selection_;
  std::map<pid_t, Member> members_;
  std::vector<Target*> targets_;
  std::vector<pid_t> seen_pids_;
  os::Fd load_average_;
  std::string last_allocated_id_;
  Nanos next_follow_ = 0;
  Nanos next_discovery_ = 0;
  bool found_python_ = false;
  bool lacked_descriptors_ = false;
  // Never with a duration: such a capture waits for the jobs' next step.
  bool jobs_ended_ = false;
};

}  // namespace gpuprof::sampler
