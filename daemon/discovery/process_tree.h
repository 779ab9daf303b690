#pragma once

#include <map>
#include <optional>
#include <vector>

#include "daemon/discovery/query.h"
#include "daemon/discovery/selection.h"
#include "daemon/notices/notice.h"
#include "lib/cpython/runtime.h"
#include "lib/os/proc/program_image.h"
#include "lib/os/proc/usage.h"

namespace gpuprof::discovery {

// One Python program in one process, until it execs or exits.
struct PythonProgram {
  const os::Process& process;
  os::ProgramImage& image;
  cpython::Runtime runtime;
};

// The processes that a capture covers, as they are born, exec and exit. Those
// that do not run Python are watched too: they may yet, or their children may.
// One thread at a time may use it.
class ProcessTree {
 public:
  // Takes the Python programs that the tree finds.
  class Observer {
   public:
    virtual ~Observer() = default;

    // Returns false, or throws Error, to decline; it is then offered again
    // later. The program's references last until detach().
    virtual bool attach(const PythonProgram& program) = 0;
    virtual void detach(pid_t pid) = 0;
  };

  // The arguments must outlive the tree.
  ProcessTree(const Query& query, Observer& observer);

  // Finds the requested processes. Throws Error if none can be sampled; if only
  // some cannot, adds notices. A job has `until_window` to start Python, and if
  // that is long, this does not wait for it.
  void start(Nanos until_window, notices::Notices& notices);

  // Looks for new processes.
  void discover(Nanos time);

  // Offers the observer each program whose next attempt is due.
  void attach_due(Nanos time, notices::Notices& notices);

  // When attach_due() next has work. Empty if every process is attached.
  std::optional<Nanos> next_attempt() const;

  // For the observer to call when an attached program has ended, since the tree
  // does not watch those. Its process may then run another.
  void release(pid_t pid);

  // Checks the processes that are not attached, and drops those that exited.
  void review(notices::Notices& notices);

  // What a process's stacks say of it may free its place under the limit.
  void note_role(pid_t pid, std::string_view role) {
    selection_.note_role(pid, role);
  }

  // Every process in it, whether or not that runs Python. Empty if descendants
  // may be missing.
  std::vector<const os::Process*> whole_families() const;

  bool is_empty() const { return nodes_.empty(); }
  // Whether jobs were asked for, ran Python, and are gone.
  bool jobs_have_ended() const;
  // Empty unless jobs were asked for, and have shown nothing to sample.
  std::optional<Error> why_no_job_matches() const;

  // At the capture's end, says what it lacks. `no_match` is what
  // why_no_job_matches() gave when the window opened.
  void report_missing(const std::optional<Error>& no_match,
                      notices::Notices& notices) const;

 private:
  struct Node {
    os::Process process;
    pid_t root;  // The requested process that it descends from, or zero.
    // Holds a descriptor until `image` needs it, so that the last ones do not
    // go to processes that then cannot be read.
    std::optional<os::Process> spare_descriptor = {};
    std::optional<os::ProgramImage> image = {};
    bool attached = false;
    pid_t parent = 0;  // When it was attached.
    // Why it is not attached, if not for lack of Python.
    std::optional<Error> problem = {};
    bool problem_lasts = false;  // The attempt before had one too.
    bool problem_reported = false;
    bool dormant = false;  // CPython is loaded, but runs no interpreter yet.
    std::uint64_t library_kib = 0;
    Nanos next_attempt = 0;
    Nanos backoff = 0;
    os::CpuClock clock{process.pid()};
  };

  void add_root(pid_t pid);
  void await_python(const std::vector<pid_t>& roots, Nanos until_window);
  void attach(Node& node, Nanos time);
  void detach(Node& node);
  std::optional<Error> failure_of(pid_t root) const;
  bool may_start_soon(pid_t root) const;
  static bool is_starting(const Node& node);

  const Query& query_;
  Observer& observer_;
  Selection selection_;
  std::map<pid_t, Node> nodes_;
  std::vector<pid_t> seen_pids_;
  bool found_python_ = false;
  bool lacked_descriptors_ = false;
};

}  // namespace gpuprof::discovery
