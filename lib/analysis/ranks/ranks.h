// The ranks of a job, side by side. docs/ranks.md gives the rules.
#pragma once

#include <set>
#include <unordered_map>

#include "lib/analysis/collectives/matching.h"
#include "lib/analysis/evidence/position.h"
#include "lib/analysis/findings/collective_details.h"
#include "lib/analysis/ranks/moments.h"
#include "lib/analysis/time/gpu/idle_time.h"

namespace gpuprof::analysis {

// Something that a rank spends time on, other than waiting for the others.
struct Use {
  Cause cause = Cause::kPython;
  const Frame* place = nullptr;
  bool on_gpu = false;

  auto operator<=>(const Use&) const = default;
};

struct Amount {
  double share = 0;     // Of the rank's span.
  double variance = 0;  // Of that share, were it down to chance.
};

using Uses = std::map<Use, Amount>;

struct Difference {
  Use use;
  double share = 0;
  double usual_share = 0;

  double excess() const { return share - usual_share; }
};

struct Rank {
  int number = 0;
  std::size_t process = 0;
  std::uint32_t thread = 0;          // The one that drives the job.
  std::vector<Moment> moments = {};  // Of that thread.
  Position position = {};            // Where that spends most of its time.
  bool is_blamed = false;            // By a finding.

  // Set where these times are of its GPU, rather than of that thread.
  const IdleTime* gpu = nullptr;
  Nanos span = 0;
  Nanos waiting = 0;
  Nanos waiting_for_peers = 0;  // The part of that in sends and receives.
  std::uint64_t samples = 0;
  std::uint64_t kernels = 0;  // That compute.
  Charges charges = {};
  Uses uses = {};
  std::set<const Frame*> lines = {};  // All at which it was seen.
  // Its sends and receives, which tell the stages of a pipeline apart.
  std::set<std::pair<CallName, const Frame*>> exchanges = {};
  std::set<int> peers = {};  // To which it sends, or from which it receives.
  // In each of its groups, where it was awaited longest first.
  std::vector<Lateness> lateness = {};
  // What it has more of than the median rank, largest first.
  std::vector<Difference> differences = {};

  double share(Nanos time) const {
    return span == 0 ? 0 : to_seconds(time) / to_seconds(span);
  }
};

struct Job {
  std::vector<Rank> ranks;  // In order, and each number once.
  std::vector<const MatchedGroup*> groups = {};
  bool is_coupled = false;  // Its ranks were seen to work together.
  bool is_hung = false;

  // The job must have it.
  const Rank& rank(int number) const {
    return *std::ranges::lower_bound(ranks, number, {}, &Rank::number);
  }
  Rank& rank(int number) {
    return *std::ranges::lower_bound(ranks, number, {}, &Rank::number);
  }
};

// A profile, prepared for questions about ranks.
class RankEvidence {
 public:
  explicit RankEvidence(const Evidence& evidence);

  const Evidence& evidence() const { return evidence_; }
  const Profile& profile() const { return evidence_.profile(); }
  const Wait& wait(StackId stack) const { return evidence_.wait(stack); }
  std::span<const Cell* const> cells(std::uint32_t thread) const {
    return cells_[thread];
  }
  std::span<const EventCell* const> events(std::size_t process) const {
    return events_[process];
  }
  Activity activity(const Cell& cell) const {
    return profile().states[cell.state].activity;
  }
  std::vector<Moment> moments(std::uint32_t thread) const {
    return moments_of(evidence_, thread, cells_);
  }
  // The line of a hook that the autograd thread runs, or else the thread's own.
  StackId line_stack(const Moment& moment) const {
    return evidence_.facts(moment.cell->stack).place_is_own
               ? moment.cell->stack
               : moment.own_cell->stack;
  }
  Position position(const Moment& moment) const;

  // One frame for a line, whichever folder each host keeps its file in.
  const Frame* common(const Frame* place) const;
  const Frame* place(StackId stack) const {
    return common(evidence_.facts(stack).place);
  }

 private:
  const Evidence& evidence_;
  std::vector<std::vector<const Cell*>> cells_;        // By thread.
  std::vector<std::vector<const EventCell*>> events_;  // By process.
  std::unordered_map<const Frame*, const Frame*> common_;
};

// With each rank's number, process and thread. The view's filters do not apply,
// since one rank is judged by the others.
std::vector<Job> find_jobs(const RankEvidence& evidence);

// Fills in the rest. The job then refers to `idle`.
void measure(const RankEvidence& evidence, std::span<const IdleTime> idle,
             Job& job);

// Adds what the collectives tell. The jobs then refer to `matching`.
void add_collectives(const Profile& profile, const Matching& matching,
                     std::span<Job> jobs);

// The largest group first.
std::vector<RanksAt> group_by_position(const Job& job);

// For each use, the amount that more than half of the ranks reach.
Uses usual_uses(std::span<const Rank* const> ranks);

// What `uses` has more of, largest first.
std::vector<Difference> differences_of(const Uses& uses, const Uses& usual);

}  // namespace gpuprof::analysis
