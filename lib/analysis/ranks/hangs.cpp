#include "lib/analysis/ranks/hangs.h"

#include <array>

#include "lib/analysis/collectives/open_collective.h"
#include "lib/analysis/query/modules/module_tree.h"
#include "lib/analysis/ranks/left_loop.h"
#include "lib/analysis/time/data_loader.h"
#include "lib/frameworks/frame_rules.h"
#include "lib/frameworks/names.h"
#include "lib/profile/family.h"

namespace gpuprof::analysis {
namespace {

// A standstill that fills the capture must last this long; one that begins in
// it must last longer, and far longer than any wait before it.
constexpr Nanos kMinStandstill = 1500 * kMillisecond;
constexpr Nanos kMinLateStandstill = 3 * kSecond;
constexpr Nanos kMinRatioToEarlierWait = 3;
// A job that is killed moves once more, as it dies.
constexpr Nanos kMaxExitTime = 300 * kMillisecond;
// Fewer samples than this can fall on one line by chance, when --max-pause has
// lowered the rate.
constexpr std::ptrdiff_t kMinSamplesOfAStay = 5;
constexpr std::size_t kMaxFindings = 3;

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

// A thread's last stay in one wait, or else in one function.
struct Stay {
  Nanos start = 0;
  Nanos end = 0;
  Nanos earlier_wait = 0;  // The longest.
  bool is_whole = false;
  std::span<const Moment> moments = {};

  Nanos duration() const { return end - start; }
};

class HangFinder {
 public:
  HangFinder(const RankEvidence& evidence, Job& job)
      : evidence_(evidence), profile_(evidence.profile()), job_(job) {}

  std::vector<Finding> find();

 private:
  bool is_same_stay(const Moment& first, const Moment& later) const;
  Stay last_stay(const Rank& rank) const;
  bool is_well_sampled(const Rank& rank, const Stay& stay) const;
  bool is_gone(const Rank& rank) const;
  bool find_standstill();
  bool may_spin_in_cuda(const Rank& rank) const;
  bool gpus_worked() const;
  bool has_running_thread(const Rank& rank, bool of_communication) const;
  bool looks_stuck(const Rank& rank) const;
  Finding finding_of(Hang hang, bool blames);
  Finding stuck_ranks(const RanksAt& stuck, std::vector<RanksAt> waiting);
  std::optional<Finding> all_waiting(const std::vector<RanksAt>& groups);
  std::vector<int> missing_ranks() const;
  std::vector<Finding> by_stacks(bool stands_still);
  std::optional<OpenCollective> open_collective(bool stands_still) const;
  std::vector<Finding> by_history(const OpenCollective& open);
  void explain(Finding& finding, const std::optional<OpenCollective>& open);

  const RankEvidence& evidence_;
  const Profile& profile_;
  Job& job_;
  Nanos standstill_ = 0;  // Zero if there is only an instant to judge by.
  std::map<std::size_t, Nanos> since_;  // By process.
};

bool HangFinder::is_same_stay(const Moment& first, const Moment& later) const {
  const Evidence& base = evidence_.evidence();
  if (base.facts(later.cell->stack).partial &&
      evidence_.activity(*later.cell) == Activity::kRunning && !first.waits) {
    return true;
  }
  // Outside a hook, whatever the autograd thread does is part of one
  // backward().
  const auto is_plain_backward = [this](const Moment& moment) {
    return sleeps_in_backward(evidence_.evidence(), moment) &&
           evidence_.line_stack(moment) == moment.own_cell->stack;
  };
  // A module's name may become known while its thread stands still.
  const auto is_same_code = [this](StackId a, StackId b) {
    return a == b || frames_without_modules(profile_.stacks, a) ==
                         frames_without_modules(profile_.stacks, b);
  };
  if (is_plain_backward(first) && is_plain_backward(later)) {
    return is_same_code(first.own_cell->stack, later.own_cell->stack);
  }
  if (first.waits || later.waits) {
    return first.waits == later.waits &&
           is_same_code(evidence_.wait(first.own_cell->stack).python,
                        evidence_.wait(later.own_cell->stack).python);
  }
  const Frame* from = base.facts(evidence_.line_stack(first)).place;
  const Frame* to = base.facts(evidence_.line_stack(later)).place;
  return from == to || (from != nullptr && to != nullptr &&
                        from->name == to->name && from->file == to->file);
}

Stay HangFinder::last_stay(const Rank& rank) const {
  const std::span<const Moment> moments = rank.moments;
  Stay stay;
  Nanos longest_wait = 0;
  for (auto first = moments.begin(); first != moments.end();) {
    const auto next = std::find_if(
        first + 1, moments.end(),
        [&](const Moment& later) { return !is_same_stay(*first, later); });
    const Stay found{first->start,
                     std::prev(next)->end,
                     longest_wait,
                     first == moments.begin(),
                     {first, next}};
    if (found.end >= moments.back().end - kMaxExitTime &&
        found.duration() > stay.duration()) {
      stay = found;
    }

    if (first->waits && evidence_.wait(first->cell->stack).name().function !=
                            frameworks::waits::kJoinsJob) {
      longest_wait = std::max(longest_wait, found.duration());
    }
    first = next;
  }
  return stay;
}

bool HangFinder::is_well_sampled(const Rank& rank, const Stay& stay) const {
  return ticks_between(evidence_.evidence().capture_of(rank.thread), stay.start,
                       stay.end) >= kMinSamplesOfAStay;
}

bool HangFinder::is_gone(const Rank& rank) const {
  const Capture& capture = evidence_.evidence().capture_of(rank.thread);
  if (rank.moments.empty() || capture.ticks.empty()) return false;
  return std::ranges::all_of(
      evidence_.evidence().threads(rank.process), [&](std::uint32_t thread) {
        const std::span<const Span> spans = evidence_.evidence().spans(thread);
        return spans.empty() ||
               spans.back().end + kMinStandstill < capture.ticks.back();
      });
}

// Returns whether every rank stood still at the end. If so, sets each rank's
// position to the one that it had then.
bool HangFinder::find_standstill() {
  std::vector<Position> positions;
  Nanos shortest = std::numeric_limits<Nanos>::max();
  for (const Rank& rank : job_.ranks) {
    if (is_gone(rank)) {
      positions.push_back({Position::Kind::kGone});
      continue;
    }
    const Stay stay = last_stay(rank);
    if (stay.duration() < (stay.is_whole ? kMinStandstill
                                         : std::max(kMinLateStandstill,
                                                    kMinRatioToEarlierWait *
                                                        stay.earlier_wait)) ||
        !is_well_sampled(rank, stay)) {
      return false;
    }
    shortest = std::min(shortest, stay.duration());
    since_[rank.process] = stay.start;
    std::map<Position, Nanos> times;
    for (const Moment& moment : stay.moments) {
      times[evidence_.position(moment)] += moment.duration();
    }
    positions.push_back(largest(times).first);
  }
  if (since_.empty() || gpus_worked()) return false;
  standstill_ = shortest;
  for (std::size_t i = 0; i < positions.size(); ++i) {
    job_.ranks[i].position = positions[i];
  }
  // Most ranks are unlikely to enter an endless loop together, so a majority
  // that seems to run is spinning in the driver.
  const auto may_spin = [this](const Rank& rank) {
    return may_spin_in_cuda(rank);
  };
  if (2 * std::ranges::count_if(job_.ranks, may_spin) >
      std::ssize(job_.ranks)) {
    for (Rank& rank : job_.ranks) {
      if (may_spin(rank)) {
        rank.position = {.kind = Position::Kind::kProbablyGpu,
                         .place = rank.position.place,
                         .on_gpu = true};
      }
    }
  }
  return true;
}

// Without native frames, a wait for the GPU looks like running code.
bool HangFinder::may_spin_in_cuda(const Rank& rank) const {
  return rank.position.kind == Position::Kind::kRunning &&
         profile_.processes[rank.process].cuda &&
         std::ranges::none_of(rank.moments, [this](const Moment& moment) {
           return evidence_.wait(moment.cell->stack).has_native;
         });
}

// Work that was queued before a hang still runs, but within a second. Any later
// work shows that the job is alive.
bool HangFinder::gpus_worked() const {
  return std::ranges::any_of(profile_.timeline.events, [&](const Event& event) {
    const EventCell& cell = profile_.events[event.cell];
    const auto since = since_.find(profile_.threads[cell.thread].process);
    return since != since_.end() && event.start > since->second + kSecond &&
           profile_.event_types[cell.type].source == Source::kGpu;
  });
}

// Whether gloo's or NCCL's threads are at work, or else whether any other is.
bool HangFinder::has_running_thread(const Rank& rank,
                                    bool of_communication) const {
  for (const std::uint32_t thread :
       evidence_.evidence().threads(rank.process)) {
    if (frameworks::is_communication_thread(profile_.threads[thread].name) !=
        of_communication) {
      continue;
    }
    std::uint64_t running = 0;
    std::uint64_t all = 0;
    for (const Cell* cell : evidence_.cells(thread)) {
      all += cell->samples;
      if (evidence_.activity(*cell) == Activity::kRunning) {
        running += cell->samples;
      }
    }
    if (running > all / 4) return true;
  }
  return false;
}

// What an instant can show: a wait that no timer or device will end, in a
// process in which nothing runs that could end it.
bool HangFinder::looks_stuck(const Rank& rank) const {
  constexpr auto kUntimedCalls = std::to_array<std::string_view>(
      {"flock", "fcntl", "pause", "rt_sigsuspend", "semop"});
  const Position& position = rank.position;
  if (position.kind == Position::Kind::kStopped ||
      position.kind == Position::Kind::kEnded) {
    return true;
  }
  return (position.kind == Position::Kind::kLock ||
          std::ranges::count(kUntimedCalls, position.syscall) > 0) &&
         !has_running_thread(rank, false) &&
         std::ranges::none_of(rank.moments, [&](const Moment& moment) {
           return evidence_.wait(moment.cell->stack).in_torch;
         });
}

Finding HangFinder::finding_of(Hang hang, bool blames) {
  for (const int number : hang.subject.ranks) {
    job_.rank(number).is_blamed = blames;
  }
  const Frame* place = hang.subject.position.place;
  const std::size_t process = job_.rank(hang.subject.ranks.front()).process;
  return {.details = std::move(hang),
          .place = place,
          .process = &profile_.processes[process],
          .lost = standstill_,
          .whole = job_.ranks.front().span,
          .blames_process = blames};
}

Finding HangFinder::stuck_ranks(const RanksAt& stuck,
                                std::vector<RanksAt> waiting) {
  waiting.resize(std::min(waiting.size(), kMaxFindings));
  waiting.push_back(stuck);
  return finding_of({Hang::Shape::kSomeAreStuck, std::move(waiting), stuck},
                    true);
}

std::optional<Finding> HangFinder::all_waiting(
    const std::vector<RanksAt>& groups) {
  // While Gloo's threads work, this may just be a long transfer. NCCL's threads
  // spin all the time, so they prove nothing.
  if (std::ranges::any_of(job_.ranks, [&](const Rank& rank) {
        return !profile_.processes[rank.process].cuda &&
               has_running_thread(rank, true);
      })) {
    return std::nullopt;
  }
  if (groups.size() > 1) {
    // Those that wait for their GPUs are held up alike, wherever their hosts
    // have got to.
    std::size_t on_gpus = 0;
    const RanksAt* in_collective = nullptr;
    for (const RanksAt& group : groups) {
      if (group.position.on_gpu) {
        on_gpus += group.ranks.size();
      } else {
        in_collective = &group;
      }
    }
    const bool is_stray =
        in_collective != nullptr && 2 * on_gpus > job_.ranks.size();
    const RanksAt& fewest = is_stray ? *in_collective : groups.back();
    const bool blames =
        is_stray || fewest.ranks.size() < groups[0].ranks.size();
    return finding_of({Hang::Shape::kDifferentCalls, groups, fewest}, blames);
  }
  return finding_of(
      {Hang::Shape::kSameCall, groups, groups[0], missing_ranks()}, false);
}

// The largest group of any rank tells how many there are.
std::vector<int> HangFinder::missing_ranks() const {
  constexpr int kMaxMissing = 1 << 16;
  const Distributed& all = profile_.distributed;
  int count = job_.ranks.back().number;
  if (const auto own = all.memberships.find(job_.ranks.front().process);
      own != all.memberships.end()) {
    for (const std::uint32_t group : own->second) {
      count = std::max(count, static_cast<int>(all.groups[group].ranks.size()));
    }
  }
  std::vector<int> missing;
  for (int number = 0; number < std::min(count, kMaxMissing); ++number) {
    if (!std::ranges::binary_search(job_.ranks, number, {}, &Rank::number)) {
      missing.push_back(number);
    }
  }
  return missing;
}

std::vector<Finding> HangFinder::by_stacks(bool stands_still) {
  const auto is_instant = [&](const Rank& rank) {
    return rank.span < kMinStandstill && !rank.moments.empty() &&
           std::ranges::all_of(rank.moments, [&](const Moment& moment) {
             return evidence_.position(moment) == rank.position;
           });
  };
  if (!stands_still && !std::ranges::all_of(job_.ranks, is_instant)) {
    return {};
  }
  std::vector<RanksAt> waiting;
  std::vector<RanksAt> stuck;
  std::size_t stuck_count = 0;
  for (RanksAt& group : group_by_position(job_)) {
    if (!group.position.waits()) stuck_count += group.ranks.size();
    (group.position.waits() ? waiting : stuck).push_back(std::move(group));
  }
  if (waiting.empty()) return {};
  if (standstill_ == 0 &&
      (stuck.empty() || 2 * stuck_count > job_.ranks.size() ||
       !std::ranges::all_of(job_.ranks, [&](const Rank& rank) {
         return rank.position.waits() || looks_stuck(rank);
       }))) {
    return {};
  }
  std::vector<Finding> findings;
  if (stuck.empty()) {
    if (auto finding = all_waiting(waiting)) findings.push_back(*finding);
  }
  stuck.resize(std::min(stuck.size(), kMaxFindings));
  for (const RanksAt& group : stuck) {
    findings.push_back(stuck_ranks(group, waiting));
  }
  return findings;
}

// Empty unless the job hangs there. Ranks that still move may only be late, so
// the collective must then have been open for all of the capture, and for far
// longer than is usual.
std::optional<OpenCollective> HangFinder::open_collective(
    bool stands_still) const {
  std::map<int, HistoryOwner> owners;
  for (const Rank& rank : job_.ranks) {
    owners[rank.number] = {rank.process, rank.position.waits()};
  }
  auto open = find_open_collective(evidence_.evidence(), owners);
  if (!open || stands_still || open->is_mismatch()) return open;
  const Nanos window =
      evidence_.evidence().capture_of(job_.ranks.front().thread).duration;
  if (open->age < std::max({kMinStandstill, window,
                            kMinRatioToEarlierWait * open->usual_gap})) {
    return std::nullopt;
  }
  return open;
}

std::vector<Finding> HangFinder::by_history(const OpenCollective& open) {
  std::vector<RanksAt> others;
  std::vector<RanksAt> odd;
  const std::set<int> odd_ranks(open.odd.ranks.begin(), open.odd.ranks.end());
  for (const RanksAt& group : group_by_position(job_)) {
    RanksAt part = group;
    std::erase_if(part.ranks,
                  [&](int rank) { return !odd_ranks.contains(rank); });
    if (part.ranks.size() < group.ranks.size() && group.position.waits()) {
      others.push_back(group);
    }
    if (!part.ranks.empty()) odd.push_back(std::move(part));
  }
  std::vector<Finding> findings;
  if (open.problem == OpenCollective::Problem::kNotJoined) {
    odd.resize(std::min(odd.size(), kMaxFindings));
    for (const RanksAt& group : odd) {
      findings.push_back(stuck_ranks(group, others));
    }
    return findings;
  }
  // The host of a GPU has gone on, so the line is that of the call. If autograd
  // made that, it is the line of the call that was due.
  findings.push_back(finding_of(
      {Hang::Shape::kDifferentCalls, group_by_position(job_), odd.front()},
      open.odd.ranks.size() < open.usual.ranks.size()));
  const Frame* place =
      open.odd.place != nullptr ? open.odd.place : open.usual.place;
  if (place != nullptr) findings.back().place = place;
  return findings;
}

void HangFinder::explain(Finding& finding,
                         const std::optional<OpenCollective>& open) {
  Hang& hang = std::get<Hang>(finding.details);
  hang.open = open;
  const Rank& subject = job_.rank(hang.subject.ranks.front());
  if (hang.subject.position.cause == Cause::kDataLoader &&
      since_.contains(subject.process)) {
    hang.loads_at = slowest_worker_line(evidence_.evidence(), subject.process,
                                        since_.at(subject.process),
                                        subject.moments.back().end);
    if (hang.loads_at != nullptr) finding.place = hang.loads_at;
  }
  auto loop = find_left_loop(evidence_, job_, open ? &*open : nullptr);
  if (!loop) return;
  if (!finding.blames_process) {
    const Rank& first = job_.rank(loop->left.front());
    for (const int number : loop->left) job_.rank(number).is_blamed = true;
    hang.subject = {first.position, loop->left};
    finding.process = &profile_.processes[first.process];
    finding.place = first.position.place;
    finding.blames_process = true;
  } else if (std::ranges::count(loop->left, subject.number) == 0 &&
             std::ranges::count(loop->staying, subject.number) == 0) {
    return;
  }
  hang.left_loop = std::move(loop);
}

std::vector<Finding> HangFinder::find() {
  const bool stands_still = find_standstill();
  const std::optional<OpenCollective> open = open_collective(stands_still);
  std::vector<Finding> findings = open && !open->odd.ranks.empty()
                                      ? by_history(*open)
                                      : by_stacks(stands_still);
  if (findings.empty() && open &&
      open->problem == OpenCollective::Problem::kUnseenRanks &&
      !missing_ranks().empty()) {
    const std::vector<RanksAt> groups = group_by_position(job_);
    findings.push_back(finding_of(
        {Hang::Shape::kSameCall, groups, groups[0], missing_ranks()}, false));
  }
  for (Finding& finding : findings) explain(finding, open);
  return findings;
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
  return HangFinder(evidence, job).find();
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
