#include "lib/analysis/ranks/ranks.h"

#include <tuple>

#include "lib/base/text.h"
#include "lib/frameworks/names.h"
#include "lib/profile/family.h"

namespace gpuprof::analysis {
namespace {

Position blocked_at(const Frame* line, const State& state) {
  if (state.syscall.starts_with("futex")) return {Position::Kind::kLock, line};
  if (state.syscall.ends_with("nanosleep")) {
    return {Position::Kind::kSleep, line};
  }
  return {.kind = Position::Kind::kBlocked,
          .place = line,
          .syscall = state.syscall};
}

// A process that has a rank, which it may merely have inherited.
struct Candidate {
  std::size_t process = 0;
  std::optional<std::uint32_t> main = {};
  std::optional<std::uint32_t> trainer = {};
  bool is_coupled = false;
};

Candidate examine(const RankEvidence& evidence, std::size_t process) {
  const Profile& profile = evidence.profile();
  Candidate candidate{process};
  std::map<std::uint32_t, std::uint64_t> training;
  for (const std::uint32_t thread : evidence.evidence().threads(process)) {
    candidate.is_coupled |=
        frameworks::is_communication_thread(profile.threads[thread].name);
    if (evidence.cells(thread).empty()) continue;
    if (!candidate.main ||
        profile.threads[thread].tid == profile.processes[process].pid) {
      candidate.main = thread;
    }
    for (const Cell* cell : evidence.cells(thread)) {
      const Wait& wait = evidence.wait(cell->stack);
      candidate.is_coupled |= wait.is_distributed;
      if (wait.python != kEmptyStack &&
          (wait.kind != Wait::Kind::kNone ||
           evidence.evidence().facts(cell->stack).in_optimizer)) {
        training[thread] += cell->time_ns;
      }
    }
  }
  for (const EventCell* cell : evidence.events(process)) {
    if (!candidate.main) candidate.main = cell->thread;
    const FrameId frame = profile.event_types[cell->type].frame;
    candidate.is_coupled =
        candidate.is_coupled ||
        profile.stacks.frame(frame).traits.work == Work::kCommunication;
  }
  if (candidate.main && !training.empty()) {
    candidate.trainer = training.contains(*candidate.main)
                            ? *candidate.main
                            : largest(training).first;
  }
  return candidate;
}

// A child inherits its parent's rank variable. Of the processes with one rank,
// keeps those that talk to other ranks, or else those whose parent is not among
// them.
void drop_inheritors(const Profile& profile, std::vector<Candidate>& same) {
  if (std::ranges::any_of(same, &Candidate::is_coupled)) {
    std::erase_if(same, [](const Candidate& one) { return !one.is_coupled; });
  }
  std::set<std::pair<std::size_t, int>> pids;
  for (const Candidate& one : same) {
    const Process& process = profile.processes[one.process];
    pids.emplace(process.capture, process.pid);
  }
  std::erase_if(same, [&](const Candidate& one) {
    const Process& process = profile.processes[one.process];
    return !one.trainer && process.parent_pid != process.pid &&
           pids.contains({process.capture, process.parent_pid});
  });
}

// A rank that is stuck elsewhere shows no sign of training, but its thread has
// the name that the others' have.
std::uint32_t thread_of(const RankEvidence& evidence, const Candidate& rank,
                        const std::string* usual_name) {
  if (rank.trainer) return *rank.trainer;
  for (const std::uint32_t thread : evidence.evidence().threads(rank.process)) {
    if (usual_name != nullptr && !evidence.cells(thread).empty() &&
        evidence.profile().threads[thread].name == *usual_name) {
      return thread;
    }
  }
  return *rank.main;
}

// Empty if a number comes twice. The candidates are in the order of their
// ranks.
std::optional<Job> job_of(const RankEvidence& evidence,
                          std::span<const Candidate> candidates) {
  const Profile& profile = evidence.profile();
  std::map<std::string, std::size_t> names;
  for (const Candidate& candidate : candidates) {
    if (candidate.trainer && candidate.trainer != candidate.main) {
      ++names[profile.threads[*candidate.trainer].name];
    }
  }
  const bool is_usual =
      !names.empty() && 2 * largest(names).second >= candidates.size();
  Job job;
  for (const Candidate& candidate : candidates) {
    const int number = *profile.processes[candidate.process].rank;
    if (!job.ranks.empty() && job.ranks.back().number == number) return {};
    job.ranks.push_back(
        {number, candidate.process,
         thread_of(evidence, candidate,
                   is_usual ? &largest(names).first : nullptr)});
    job.is_coupled |= candidate.is_coupled;
  }
  return job;
}

}  // namespace

RankEvidence::RankEvidence(const Evidence& evidence)
    : evidence_(evidence),
      cells_(profile().threads.size()),
      events_(profile().processes.size()) {
  for (const Cell& cell : profile().cells) cells_[cell.thread].push_back(&cell);
  for (const EventCell& cell : profile().events) {
    events_[profile().threads[cell.thread].process].push_back(&cell);
  }
  std::map<std::tuple<std::string_view, std::string_view, int>, const Frame*>
      lines;
  for (FrameId id = 0; id < profile().stacks.frame_count(); ++id) {
    const Frame& frame = profile().stacks.frame(id);
    if (frame.kind != Frame::Kind::kPython) continue;
    const auto [first, added] = lines.try_emplace(
        {base_name(frame.file), frame.name, frame.line}, &frame);
    if (!added) common_[&frame] = first->second;
  }
}

const Frame* RankEvidence::common(const Frame* place) const {
  const auto found = common_.find(place);
  return found == common_.end() ? place : found->second;
}

Position RankEvidence::position(const Moment& moment) const {
  const Cell& cell = *moment.cell;
  const Frame* line = place(line_stack(moment));
  if (const Wait& call = wait(cell.stack); moment.waits) {
    return {.kind = Position::Kind::kWaitingCall,
            .place = line,
            .call = call.name(),
            .on_gpu = call.kind == Wait::Kind::kLaunch ||
                      call.kind == Wait::Kind::kSync};
  }
  const State& state = profile().states[cell.state];
  if (state.activity == Activity::kStopped) {
    return {Position::Kind::kStopped, line};
  }
  if (evidence_.facts(cell.stack).in_shutdown) return {Position::Kind::kEnded};
  const Cause cause = state.activity == Activity::kGilWait
                          ? Cause::kGil
                          : evidence_.facts(cell.stack).cause;
  if (cause != Cause::kPython) {
    return {.kind = Position::Kind::kCause, .place = line, .cause = cause};
  }
  return state.activity == Activity::kBlocked
             ? blocked_at(line, state)
             : Position{Position::Kind::kRunning, line};
}

void add_collectives(const Profile& profile, const Matching& matching,
                     std::span<Job> jobs) {
  std::vector<std::pair<Job*, Rank*>> by_process(profile.processes.size());
  for (Job& job : jobs) {
    for (Rank& rank : job.ranks) by_process[rank.process] = {&job, &rank};
  }
  const Distributed& all = profile.distributed;
  for (const CollectiveCell& cell : all.cells) {
    const auto [job, rank] = by_process[profile.threads[cell.thread].process];
    if (job == nullptr) continue;
    job->is_coupled = true;
    const std::vector<int>& members = all.groups[cell.group].ranks;
    if (cell.peer >= 0 && *cell.peer < std::ssize(members)) {
      rank->peers.insert(members[*cell.peer]);
    }
  }
  for (const MatchedGroup& group : matching.groups()) {
    Job* job = by_process[group.members.front().process].first;
    if (job == nullptr ||
        !std::ranges::all_of(group.members, [&](const auto& member) {
          return by_process[member.process].first == job;
        })) {
      continue;
    }
    job->groups.push_back(&group);
    for (const MatchedGroup::Member& member : group.members) {
      std::vector<Lateness>& list = by_process[member.process].second->lateness;
      list.insert(std::ranges::upper_bound(list, member.awaited, std::greater(),
                                           &Lateness::awaited),
                  {&all.groups[group.group], member.came_last, group.matched,
                   member.awaited});
    }
  }
}

std::vector<RanksAt> group_by_position(const Job& job) {
  std::vector<RanksAt> groups;
  std::map<Position, std::size_t> indices;
  for (const Rank& rank : job.ranks) {
    const auto [entry, added] =
        indices.try_emplace(rank.position, groups.size());
    if (added) groups.push_back({rank.position});
    groups[entry->second].ranks.push_back(rank.number);
  }
  std::ranges::stable_sort(groups, std::greater(), [](const RanksAt& group) {
    return group.ranks.size();
  });
  return groups;
}

std::vector<Job> find_jobs(const RankEvidence& evidence) {
  const Profile& profile = evidence.profile();
  std::map<std::string, std::map<int, std::vector<Candidate>>> by_id;
  for (std::size_t i = 0; i < profile.processes.size(); ++i) {
    const Process& process = profile.processes[i];
    if (!process.rank || is_helper(process)) continue;
    const Candidate candidate = examine(evidence, i);
    if (candidate.main) by_id[process.job][*process.rank].push_back(candidate);
  }

  std::vector<Job> jobs;
  for (auto& [id, by_rank] : by_id) {
    std::vector<Candidate> candidates;
    for (auto& [number, same] : by_rank) {
      drop_inheritors(profile, same);
      candidates.insert(candidates.end(), same.begin(), same.end());
    }
    if (candidates.empty()) continue;
    if (auto job = job_of(evidence, candidates)) {
      jobs.push_back(std::move(*job));
      continue;
    }
    // Several jobs, or several captures of one: only siblings surely belong
    // together.
    std::map<std::pair<std::size_t, int>, std::vector<Candidate>> by_parent;
    for (const Candidate& candidate : candidates) {
      const Process& process = profile.processes[candidate.process];
      by_parent[{process.capture, process.parent_pid}].push_back(candidate);
    }
    for (const auto& [parent, siblings] : by_parent) {
      if (siblings.size() < 2) continue;
      if (auto job = job_of(evidence, siblings)) {
        jobs.push_back(std::move(*job));
      }
    }
  }
  return jobs;
}

}  // namespace gpuprof::analysis
