#pragma once

#include <map>
#include <set>

#include "daemon/sampler/batch.h"
#include "daemon/sampler/job.h"
#include "daemon/sampler/options.h"
#include "lib/os/proc/program_image.h"

namespace gpuprof::sampler {

// Narrows a capture to some jobs, and to a number of processes. It only reads,
// and only what the caller may. Without job ids or a limit it admits everything
// at no cost.
class Selection {
 public:
  explicit Selection(const Options& options) : options_(options) {}

  // Notes what its environment says. Parents come before their children.
  void meet(const os::Process& process, const os::Status& status);
  void forget(pid_t pid) { known_.erase(pid); }

  // Whether a Python process, just met, is to be sampled. If it then is, call
  // take().
  bool admits(const os::Process& process, os::ProgramImage& image,
              const cpython::Runtime& runtime);
  void take(pid_t pid);
  // A process gives up its place under the limit if it turns out not to count.
  void note_role(pid_t pid, std::string_view role);

  bool serves_one_left_out(pid_t pid) const;
  bool is_in_jobs(pid_t pid) const;
  bool was_passed_over(pid_t pid) const;
  // Whether anything is left that runs Python for the jobs, or may start it.
  bool jobs_are_alive() const;

  Error why_nothing_matches() const;
  void name_those_left_out(Batch& batch) const;

 private:
  enum class Verdict : std::uint8_t { kNone, kOtherJob, kOverLimit, kAdmitted };
  struct Known {
    pid_t parent = 0;
    Job job;
    Verdict verdict = Verdict::kNone;
    bool has_rank = false;
    bool has_child_with_rank = false;
    bool counts = false;  // Towards the limit.
  };

  bool is_active() const {
    return !options_.job_ids.empty() || options_.limit > 0;
  }
  bool is_wanted(const Job& job) const;
  void learn(pid_t pid, const Environment& environment);

  const Options& options_;
  std::map<pid_t, Known> known_;
  std::set<pid_t> counted_;
  std::set<pid_t> left_out_;
};

}  // namespace gpuprof::sampler
