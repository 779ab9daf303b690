#include "daemon/service/recorder/job_finder.h"

#include "lib/cpython/interpreters.h"

namespace gpuprof::service {
namespace {

// Most scripts end sooner, and a job has set its variables by then.
constexpr Nanos kMinJobAge = 2 * kSecond;
constexpr std::size_t kMaxLineage = 32;

std::vector<JobFinder::Lineage> lineage_of(pid_t pid) {
  std::vector<JobFinder::Lineage> lineage;
  while (lineage.size() < kMaxLineage) {
    const auto process = os::Process::open(pid);
    const auto status = process ? process->status() : std::nullopt;
    const auto stat = status ? process->stat() : std::nullopt;
    if (!stat) break;
    lineage.push_back(
        {pid, stat->start_ticks, status->uids[0], status->gids[0]});
    pid = status->parent;
  }
  return lineage;
}

}  // namespace

bool opts_out(const discovery::Environment& environment) {
  const auto found = environment.find("GPUPROF_RECORDER");
  return found != environment.end() && found->second == "0";
}

JobFinder::JobFinder(discovery::Query query, bool heeds_opt_out)
    : query_(std::move(query)),
      heeds_opt_out_(heeds_opt_out),
      tree_(query_, *this) {
  notices::Notices ignored;
  if (!query_.pids.empty()) tree_.start(0, ignored);
}

bool JobFinder::is_exhausted() const {
  return query_.all ? tree_.jobs_have_ended() : tree_.is_empty();
}

bool JobFinder::attach(const discovery::PythonProgram& program) {
  candidates_.try_emplace(program.process.pid(), program).first->second.due =
      now() + kMinJobAge - program.process.age().value_or(0);
  return true;
}

void JobFinder::offer_again(pid_t pid, Nanos time) {
  if (const auto found = candidates_.find(pid); found != candidates_.end()) {
    found->second.due = time;
  }
}

std::optional<JobFinder::Found> JobFinder::examine(Candidate& candidate,
                                                   bool every_python) const {
  const discovery::PythonProgram& program = candidate.program;
  if (!every_python && !candidate.libraries.uses_cuda()) return std::nullopt;
  os::Memory& memory = program.image.memory();
  const discovery::Environment environment = discovery::current_environment(
      program.process, cpython::Objects(memory, program.runtime.layout),
      memory.pointer(program.runtime.address +
                     program.runtime.layout.runtime_interpreters));
  Found found{lineage_of(program.process.pid()), discovery::Job(environment)};
  candidate.due = kNever;
  if ((heeds_opt_out_ && opts_out(environment)) || found.lineage.empty() ||
      !program.image.is_current()) {
    return std::nullopt;
  }
  return found;
}

std::vector<JobFinder::Found> JobFinder::find(bool every_python) {
  const Nanos time = now();
  notices::Notices ignored;
  std::vector<pid_t> ended;
  for (auto& [pid, candidate] : candidates_) {
    if (!candidate.clock.has_moved()) continue;
    if (!candidate.program.image.is_current()) {
      ended.push_back(pid);
    } else if (candidate.due != kNever) {
      candidate.libraries.refresh(
          candidate.program.process.status().value_or(os::Status{}));
    }
  }
  for (const pid_t pid : ended) tree_.release(pid);
  tree_.review(ignored);
  tree_.discover(time);
  tree_.attach_due(time, ignored);

  std::vector<Found> jobs;
  for (auto& [pid, candidate] : candidates_) {
    if (time < candidate.due) continue;
    if (auto found = examine(candidate, every_python)) {
      jobs.push_back(std::move(*found));
    }
  }
  std::ranges::sort(jobs, {}, [](const Found& job) {
    return std::pair(job.lineage.front().start_ticks, job.lineage.size());
  });
  return jobs;
}

}  // namespace gpuprof::service
