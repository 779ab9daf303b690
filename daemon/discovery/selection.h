#pragma once

#include <map>
#include <set>

#include "daemon/discovery/job.h"
#include "daemon/discovery/query.h"
#include "lib/base/error.h"
#include "lib/os/proc/program_image.h"

namespace gpuprof::discovery {

// Narrows a capture to some jobs, and to a number of processes. It only reads,
// and only what the caller may. Without job ids or a limit it admits everything
// at no cost. It belongs to the sampling thread.
class Selection {
 public:
  explicit Selection(const Query& query) : query_(query) {}

  // Reads its job from its environment. Parents come before their children.
  void add(const os::Process& process, const os::Status& status);
  void forget(pid_t pid) { known_.erase(pid); }

  // Whether a Python process, just added, is to be sampled. If it then is, call
  // take().
  bool admits(const os::Process& process, os::ProgramImage& image,
              const cpython::Runtime& runtime);
  void take(pid_t pid);
  // A process gives up its place under the limit if it turns out not to count.
  void note_role(pid_t pid, std::string_view role);

  // Whether it is a helper, such as a DataLoader worker, of a process that the
  // limit left out.
  bool serves_one_left_out(pid_t pid) const;
  bool is_in_jobs(pid_t pid) const;
  // Whether it runs Python, but is of another job or over the limit.
  bool was_passed_over(pid_t pid) const;
  // Whether anything is left that runs Python for the jobs, or may start it.
  bool jobs_are_alive() const;

  Error why_nothing_matches() const;
  // The processes that the limit has kept out.
  const std::set<pid_t>& left_out() const { return left_out_; }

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

  bool is_active() const { return !query_.job_ids.empty() || query_.limit > 0; }
  bool is_wanted(const Job& job) const;
  void update_job(pid_t pid, const Environment& environment);

  const Query& query_;
  std::map<pid_t, Known> known_;
  std::set<pid_t> counted_;
  std::set<pid_t> left_out_;
};

}  // namespace gpuprof::discovery
