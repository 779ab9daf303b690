#include "daemon/discovery/selection.h"

#include <fmt/format.h>

#include "daemon/discovery/rank.h"
#include "lib/base/text.h"
#include "lib/cpython/interpreters.h"
#include "lib/frameworks/names.h"

namespace gpuprof::discovery {
namespace {

constexpr std::size_t kMaxListed = 16;
constexpr std::size_t kMaxLeftOut = 4096;

template <typename Items>
std::string list_of(const Items& items) {
  std::string text;
  std::size_t count = 0;
  for (const auto& item : items) {
    if (count++ == kMaxListed) return text + ", ...";
    text += fmt::format("{}{}", count == 1 ? "" : ", ", item);
  }
  return text;
}

bool is_helper(std::string_view role) {
  return role == capture::kLauncher || role == capture::kDataLoaderWorker;
}

// Whether its stacks, read without a stop, show a launcher or a worker.
bool runs_as_helper(os::Memory& memory, const cpython::Runtime& runtime,
                    const cpython::Interpreter& interpreter) {
  cpython::CodeCache codes(memory, runtime);
  return std::ranges::any_of(interpreter.threads, [&](const auto& thread) {
    cpython::StackReader reader(memory, runtime.layout, codes, thread.id);
    reader.read(cpython::StackReader::Motion::kMoving);
    const auto& frames = reader.stack().frames;
    // The resource tracker starts before the ranks, and would use up the limit.
    return is_helper(role_from_stack(reader.stack())) ||
           (!frames.empty() && frames.back().code->file.ends_with(
                                   "multiprocessing/resource_tracker.py"));
  });
}

// Only by what every user can read: Slurm names its cgroups and its step
// daemons after the job.
bool is_publicly_in_job(const os::Process& process, const std::string& id) {
  const std::string groups = process.cgroups();
  const std::vector<std::string> command = process.command();
  return std::ranges::count(split(groups, "/\n"), "job_" + id) > 0 ||
         (!command.empty() &&
          (command[0].starts_with(fmt::format("slurmstepd: [{}.", id)) ||
           command[0].starts_with(fmt::format("slurmstepd: [{}]", id))));
}

bool may_see(const Query& query, const os::Process& process,
             const os::Status& status) {
  try {
    query.check_access(process, status);
    return true;
  } catch (const Error&) {
    return false;
  }
}

// What can be told of the processes that the caller may not profile.
struct ForeignProcesses {
  bool have_job = false;
  bool run_python = false;
};

ForeignProcesses inspect_foreign_processes(const Query& query) {
  ForeignProcesses foreign;
  for (const pid_t pid : os::all_pids()) {
    const auto process = os::Process::open(pid);
    const auto status = process ? process->status() : std::nullopt;
    if (!status || !status->has_memory ||
        (may_see(query, *process, *status) &&
         os::open_at(process->directory(), "environ"))) {
      continue;
    }
    foreign.run_python |= status->name.starts_with("python") ||
                          status->name.starts_with(frameworks::kPytorchProcess);
    foreign.have_job |=
        std::ranges::any_of(query.job_ids, [&](const std::string& id) {
          return is_publicly_in_job(*process, id);
        });
  }
  return foreign;
}

}  // namespace

void Selection::add(const os::Process& process, const os::Status& status) {
  if (!is_active()) return;
  Known& known = known_[process.pid()];
  known.parent = status.parent;
  known.verdict = Verdict::kNone;
  Environment environment;
  if (may_see(query_, process, status)) {
    environment = initial_environment(process);
    // It may have become a setuid program meanwhile.
    const auto after = process.status();
    if (!after || !may_see(query_, process, *after)) environment.clear();
  }
  update_job(process.pid(), environment);
}

// A process stays in its job when it clears its variables or loses its parent.
void Selection::update_job(pid_t pid, const Environment& environment) {
  Known& known = known_[pid];
  Job job(environment);
  job.inherit(known.job);
  known.has_rank = rank_in(environment).has_value();
  if (const auto parent = known_.find(known.parent); parent != known_.end()) {
    if (query_.subprocesses) job.inherit(parent->second.job);
    if (known.has_rank && !parent->second.has_rank) {
      parent->second.has_child_with_rank = true;
      counted_.erase(known.parent);
    }
  }
  known.job = std::move(job);
}

bool Selection::admits(const os::Process& process, os::ProgramImage& image,
                       const cpython::Runtime& runtime) {
  if (!is_active()) return true;
  const pid_t pid = process.pid();
  const auto interpreters = cpython::list_interpreters(image.memory(), runtime);
  const cpython::Interpreter first = interpreters && !interpreters->empty()
                                         ? interpreters->front()
                                         : cpython::Interpreter{};
  const Environment environment = current_environment(
      process, cpython::Objects(image.memory(), runtime.layout), first.address);
  if (!image.is_current()) return false;
  Known& known = known_[pid];
  update_job(pid, environment);

  known.verdict = Verdict::kOtherJob;
  if (!is_wanted(known.job)) return false;
  known.counts = query_.limit > 0 &&
                 (known.has_rank || !known.has_child_with_rank) &&
                 !runs_as_helper(image.memory(), runtime, first);
  const bool fits =
      known.counts ? counted_.size() < query_.limit || counted_.contains(pid)
                   : !serves_one_left_out(pid);
  known.verdict = fits ? Verdict::kAdmitted : Verdict::kOverLimit;
  if (fits || !known.counts) {
    left_out_.erase(pid);
  } else if (left_out_.size() < kMaxLeftOut) {
    left_out_.insert(pid);
  }
  return fits;
}

bool Selection::serves_one_left_out(pid_t pid) const {
  const auto helper = known_.find(pid);
  if (helper == known_.end() || helper->second.counts) return false;
  const auto parent = known_.find(helper->second.parent);
  // A fork server may stand between a rank and its workers.
  return parent != known_.end() &&
         parent->second.verdict == Verdict::kOverLimit &&
         !counted_.contains(parent->second.parent);
}

void Selection::take(pid_t pid) {
  const auto found = known_.find(pid);
  if (found != known_.end() && found->second.counts) counted_.insert(pid);
}

void Selection::note_role(pid_t pid, std::string_view role) {
  if (is_helper(role)) counted_.erase(pid);
}

bool Selection::is_wanted(const Job& job) const {
  return query_.job_ids.empty() ||
         std::ranges::any_of(query_.job_ids, [&](const std::string& id) {
           return job.has_id(id);
         });
}

bool Selection::is_in_jobs(pid_t pid) const {
  const auto found = known_.find(pid);
  return found == known_.end() ? query_.job_ids.empty()
                               : is_wanted(found->second.job);
}

bool Selection::was_passed_over(pid_t pid) const {
  const auto found = known_.find(pid);
  return found != known_.end() &&
         (found->second.verdict == Verdict::kOtherJob ||
          found->second.verdict == Verdict::kOverLimit);
}

bool Selection::jobs_are_alive() const {
  return std::ranges::any_of(known_, [this](const auto& entry) {
    const Known& known = entry.second;
    return is_wanted(known.job) && (known.verdict == Verdict::kAdmitted ||
                                    !known.job.has_id(Job::kNone));
  });
}

Error Selection::why_nothing_matches() const {
  std::vector<std::string> ids;
  std::ranges::transform(query_.job_ids, std::back_inserter(ids), printable);
  const std::string job = "job " + list_of(ids);
  std::set<std::string> others;
  for (const auto& [pid, known] : known_) {
    if (known.verdict != Verdict::kOtherJob) continue;
    const std::string label = known.job.label();
    others.insert(label.empty() ? fmt::format("{} (no job)", Job::kNone)
                                : printable(label));
  }
  if (jobs_are_alive()) {
    return {ErrorCode::kNotFound,
            job + " is running here, but has no Python process yet",
            "try again once it has started Python, or add --delay"};
  }
  const ForeignProcesses foreign =
      query_.all ? inspect_foreign_processes(query_) : ForeignProcesses{};
  if (foreign.have_job) {
    return {ErrorCode::kNotFound,
            job +
                " is running here, but you may profile none of its "
                "processes: it belongs to another user, or has yet to start "
                "them",
            "run gpuprof with sudo, or as the job's own user"};
  }
  std::string cause = fmt::format(
      "no process {} belongs to {}: ",
      query_.all ? "that you may profile" : "at or below those pids", job);
  cause += others.empty()
               ? "none of them runs Python"
               : "those that run Python have the job ids " + list_of(others);
  if (foreign.run_python) {
    cause += "; it may belong to another user, as some Python processes do";
  }
  return {ErrorCode::kNotFound, cause,
          foreign.run_python
              ? "check the id with `gpuprof ps`; another user's job needs sudo"
              : "check the id with `gpuprof ps`, and that the job runs on this "
                "host"};
}

}  // namespace gpuprof::discovery
