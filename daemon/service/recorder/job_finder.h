#pragma once

#include <functional>
#include <map>
#include <vector>

#include "daemon/discovery/agent_presence.h"
#include "daemon/discovery/job.h"
#include "daemon/discovery/process_tree.h"

namespace gpuprof::service {

// Whether a process with this environment has asked not to be recorded.
bool opts_out(const discovery::Environment& environment);

// Watches the host's Python programs for those that should be recorded. It
// reads only those that have run since it last did. It belongs to one thread.
class JobFinder final : private discovery::ProcessTree::Observer {
 public:
  struct Lineage {
    pid_t pid = 0;
    std::int64_t start_ticks = 0;
    uid_t uid = 0;
    gid_t gid = 0;
  };
  struct Found {
    std::vector<Lineage> lineage;  // The process, then its ancestors.
    discovery::Job job;
  };

  // Who names the jobs, as `watch` does, overrides their opting out.
  JobFinder(discovery::Query query, bool heeds_opt_out);

  // Oldest first, and so parents before their children. Each is given once.
  std::vector<Found> find(bool every_python);
  // Whether the processes or jobs that were asked for have all ended.
  bool is_exhausted() const;
  // To be given again from `time` on, if it is still there.
  void offer_again(pid_t pid, Nanos time);

 private:
  struct Candidate {
    explicit Candidate(const discovery::PythonProgram& found)
        : program(found),
          libraries(found.process, found.image.memory()),
          clock(found.process.pid()) {}

    discovery::PythonProgram program;
    discovery::AgentPresence libraries;
    os::CpuClock clock;
    Nanos due = 0;  // Never, once it has been given or has opted out.
  };

  bool attach(const discovery::PythonProgram& program) override;
  void detach(pid_t pid) override { candidates_.erase(pid); }
  std::optional<Found> examine(Candidate& candidate, bool every_python) const;

  const discovery::Query query_;
  const bool heeds_opt_out_;
  discovery::ProcessTree tree_;
  std::map<pid_t, Candidate> candidates_;  // They refer to the tree.
};

}  // namespace gpuprof::service
