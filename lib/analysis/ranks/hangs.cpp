#include "lib/analysis/ranks/hangs.h"

#include "lib/analysis/ranks/hangs/by_history.h"
#include "lib/analysis/ranks/hangs/by_stacks.h"
#include "lib/analysis/ranks/left_loop.h"
#include "lib/analysis/time/data_loader.h"
#include "lib/profile/family.h"

namespace gpuprof::analysis {
namespace {

bool is_or_descends_from(const Profile& profile, const Process& process,
                         const Process& ancestor) {
  constexpr int kMaxGenerations = 16;
  const Process* next = &process;
  for (int i = 0; i < kMaxGenerations && next != nullptr && next != &ancestor;
       ++i) {
    next = parent_of(profile, *next);
  }
  return next == &ancestor;
}

void explain(HangSearch& search, Finding& finding,
             const std::optional<OpenCollective>& open) {
  Hang& hang = std::get<Hang>(finding.details);
  hang.open = open;
  const Rank& subject = search.job.rank(hang.subject.ranks.front());
  if (hang.subject.position.cause == Cause::kDataLoader &&
      search.since.contains(subject.process)) {
    hang.loads_at = slowest_worker_line(
        search.evidence.evidence(), subject.process,
        search.since.at(subject.process), subject.moments.back().end);
    if (hang.loads_at != nullptr) finding.place = hang.loads_at;
  }
  auto loop =
      find_left_loop(search.evidence, search.job, open ? &*open : nullptr);
  if (!loop) return;
  if (!finding.blames_process) {
    const Rank& first = search.job.rank(loop->left.front());
    for (const int number : loop->left) {
      search.job.rank(number).is_blamed = true;
    }
    hang.subject = {first.position, loop->left};
    finding.process = &search.profile.processes[first.process];
    finding.place = first.position.place;
    finding.blames_process = true;
  } else if (std::ranges::count(loop->left, subject.number) == 0 &&
             std::ranges::count(loop->staying, subject.number) == 0) {
    return;
  }
  hang.left_loop = std::move(loop);
}

}  // namespace

std::optional<Withheld> withheld_history(const Profile& profile,
                                         const Job& job) {
  using Status = CollectiveHistory::Status;
  using Reason = Withheld::Reason;
  const bool may_hang =
      job.is_hung || std::ranges::all_of(job.ranks, [](const Rank& rank) {
        return rank.span == 0 && rank.position.kind != Position::Kind::kRunning;
      });
  for (const Rank& rank : job.ranks) {
    const auto found = profile.distributed.histories.find(rank.process);
    if (!may_hang || found == profile.distributed.histories.end()) continue;
    const Status status = found->second.status;
    if (status == Status::kRead || status == Status::kBusy) continue;
    return Withheld{status == Status::kSwitchedOff ? Reason::kRecorderOff
                    : status == Status::kTooOld    ? Reason::kRecorderTooOld
                                                   : Reason::kRecorderNotFound,
                    &profile.processes[rank.process]};
  }
  return std::nullopt;
}

std::vector<Finding> hang_findings(const RankEvidence& evidence, Job& job) {
  // A trace was written by a job that went on.
  if (evidence.evidence().capture_of(job.ranks.front().thread).is_trace) {
    return {};
  }
  HangSearch search{evidence, evidence.profile(), job};
  const bool stands_still = find_standstill(search);
  const std::optional<OpenCollective> open =
      hung_collective(search, stands_still);
  std::vector<Finding> findings = open && !open->odd.ranks.empty()
                                      ? hangs_by_history(search, *open)
                                      : hangs_by_stacks(search, stands_still);
  if (findings.empty() && open) {
    if (auto finding = hang_on_unseen_ranks(search, *open)) {
      findings.push_back(std::move(*finding));
    }
  }
  for (Finding& finding : findings) explain(search, finding, open);
  return findings;
}

void merge_into_deadlocks(const Profile& profile,
                          const std::set<const Process*>& hung,
                          std::vector<Finding>& of_ranks,
                          std::span<Finding> findings) {
  std::erase_if(of_ranks, [&](const Finding& of_rank) {
    const Hang* hang = std::get_if<Hang>(&of_rank.details);
    // A rank that waits for the others is not held up by its own deadlock.
    if (!hung.contains(of_rank.process) ||
        (hang != nullptr && hang->shape != Hang::Shape::kSomeAreStuck)) {
      return false;
    }
    const auto cause = std::ranges::find_if(findings, [&](const Finding& one) {
      return one.is<Deadlock>() &&
             is_or_descends_from(profile, *one.process, *of_rank.process);
    });
    if (cause == findings.end() || hang == nullptr) return true;
    auto& deadlock = std::get<Deadlock>(cause->details);
    deadlock.waiting_ranks = hang->positions;
    deadlock.waiting_ranks.pop_back();  // The stuck ones.
    deadlock.open = hang->open;
    // A worker has its rank only where that is in the environment.
    if (!cause->process->rank) cause->process = of_rank.process;
    return true;
  });
}

}  // namespace gpuprof::analysis
