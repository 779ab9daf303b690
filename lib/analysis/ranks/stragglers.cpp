#include "lib/analysis/ranks/stragglers.h"

#include <cmath>
#include <utility>

#include "lib/analysis/devices/gpu_health.h"
#include "lib/analysis/time/losses.h"

namespace gpuprof::analysis {
namespace {

// Shares of the time. The gap is how much less a rank waits than its peers.
constexpr double kMinGap = 0.15;
constexpr double kMinMeasuredGap = 0.10;
constexpr double kMinGapWithoutALine = 0.25;
constexpr double kMinShareOfPipeline = 0.05;

// A line stands out if it takes this many times as long as on the peers.
constexpr double kMinRatio = 3;
constexpr Nanos kMinDelay = 5 * kMillisecond;
constexpr double kMinSamplesOfARole = 20;
constexpr std::size_t kMaxStragglerFindings = 3;

using RankGroup = std::vector<const Rank*>;

struct SlowRank {
  const Rank* rank = nullptr;
  double cost = 0;  // A share of the time.
  Difference top = {};
  bool is_slow_everywhere = false;
};

double waiting(const Rank* rank) { return rank->share(rank->waiting); }

double in_collectives(const Rank* rank) {
  return rank->share(rank->waiting - rank->waiting_for_peers);
}

double total(const Uses& uses) {
  double sum = 0;
  for (const auto& [use, amount] : uses) sum += amount.share;
  return sum;
}

// The groups of data or tensor parallelism, which lie within one stage: none of
// their members sends to another.
std::vector<RankGroup> groups_within_stages(const Job& job) {
  std::vector<RankGroup> groups;
  for (const MatchedGroup* group : job.groups) {
    RankGroup ranks;
    for (const MatchedGroup::Member& member : group->members) {
      ranks.push_back(&job.rank(member.rank));
    }
    const auto is_member = [&](int peer) {
      return std::ranges::binary_search(group->members, peer, {},
                                        &MatchedGroup::Member::rank);
    };
    // The first stage and the last may share a group, for tied weights.
    if (std::ranges::all_of(ranks, [&](const Rank* rank) {
          return rank->span > 0 && !rank->peers.empty() &&
                 rank->peers.size() == ranks.front()->peers.size() &&
                 rank->exchanges == ranks.front()->exchanges &&
                 std::ranges::none_of(rank->peers, is_member);
        })) {
      groups.push_back(std::move(ranks));
    }
  }
  return groups;
}

// The stages of a pipeline differ by design, so each is compared with its like.
std::vector<RankGroup> comparable(const Job& job) {
  const bool is_pipeline = std::ranges::any_of(job.ranks, [](const Rank& rank) {
    return rank.share(rank.waiting_for_peers) >= kMinShareOfPipeline;
  });
  if (is_pipeline) {
    if (auto groups = groups_within_stages(job); !groups.empty()) return groups;
  }
  std::map<decltype(Rank::exchanges), RankGroup> by_stage;
  for (const Rank& rank : job.ranks) {
    if (rank.span == 0) continue;
    by_stage[is_pipeline ? rank.exchanges : decltype(Rank::exchanges)()]
        .push_back(&rank);
  }
  std::vector<RankGroup> groups;
  for (auto& [stage, group] : by_stage) {
    // Of two that exchange alike, each may still be a stage of its own.
    if (group.size() >= (is_pipeline ? 3 : 2)) {
      groups.push_back(std::move(group));
    }
  }
  return groups;
}

// The ranks that wait at least as much as the median one.
class Peers {
 public:
  Peers(const RankEvidence& evidence, RankGroup by_waiting)
      : evidence_(evidence),
        count_(by_waiting.size()),
        peers_(by_waiting.begin() + std::ssize(by_waiting) / 2,
               by_waiting.end()),
        usual_(usual_uses(peers_)) {}

  const Rank& median() const { return *peers_.front(); }
  std::optional<SlowRank> judge(const Rank& rank) const;

 private:
  bool has_another_role(const Rank& rank) const;
  bool is_beyond_chance(double excess, double variance) const {
    // Among many ranks, some are bound to have bad luck.
    return excess * excess >=
           variance * (6 + 2 * std::log(static_cast<double>(count_)));
  }

  const RankEvidence& evidence_;
  std::size_t count_;
  RankGroup peers_;
  Uses usual_;
};

// A straggler runs the same lines as its peers, and more. A rank that was never
// seen at most of their lines has another role, such as a parameter server's.
bool Peers::has_another_role(const Rank& rank) const {
  double missing = 0;
  for (const auto& [use, amount] : usual_) {
    if (use.cause == Cause::kPython && !rank.lines.contains(use.place)) {
      missing += amount.share;
    }
  }
  const bool is_exact = rank.gpu != nullptr ||
                        evidence_.evidence().capture_of(rank.thread).is_trace;
  return missing > total(usual_) / 2 &&
         (is_exact ||
          missing * static_cast<double>(rank.samples) >= kMinSamplesOfARole);
}

// The largest difference, of the cause that differs most.
Difference top_of(std::span<const Difference> differences) {
  std::map<std::pair<Cause, bool>, double> by_cause;
  for (const Difference& one : differences) {
    by_cause[{one.use.cause, one.use.on_gpu}] += one.excess();
  }
  if (by_cause.empty()) return {};
  return *std::ranges::find(differences, largest(by_cause).first,
                            [](const Difference& one) {
                              return std::pair(one.use.cause, one.use.on_gpu);
                            });
}

std::optional<SlowRank> Peers::judge(const Rank& rank) const {
  const double gap =
      std::min(waiting(&median()) - waiting(&rank),
               in_collectives(&median()) - in_collectives(&rank));
  if (gap < (rank.gpu != nullptr ? kMinMeasuredGap : kMinGap) ||
      gap * to_seconds(rank.span) < to_seconds(kMinDelay) ||
      has_another_role(rank)) {
    return std::nullopt;
  }
  const std::vector<Difference> all = differences_of(rank.uses, usual_);
  if (rank.gpu != nullptr) return SlowRank{&rank, gap, top_of(all)};

  std::vector<Difference> striking;
  Amount excess;
  double usual_share = 0;
  double all_variance = 0;
  for (const Difference& one : all) {
    const auto usual = usual_.find(one.use);
    const double variance =
        rank.uses.at(one.use).variance +
        (usual == usual_.end() ? 0 : usual->second.variance);
    all_variance += variance;
    // A thread that is woken from a wait queues for a CPU at that same line.
    const bool may_be_queuing = one.use.cause == Cause::kPython &&
                                median().position.waits() &&
                                one.use.place == median().position.place;
    if (may_be_queuing || one.share < kMinRatio * one.usual_share) continue;
    striking.push_back(one);
    excess = {excess.share + one.excess(), excess.variance + variance};
    usual_share += one.usual_share;
  }
  const bool has_line = excess.share >= std::max(kMinGap, gap / 2) &&
                        is_beyond_chance(excess.share, excess.variance);
  if (has_line && usual_share <= total(usual_) / 2) {
    return SlowRank{&rank, std::min(gap, excess.share), top_of(striking)};
  }
  // A crowded scheduler also slows ranks unevenly, but leaves each of them
  // waiting for much of the time.
  if (gap < kMinGapWithoutALine || waiting(&rank) > waiting(&median()) / 4 ||
      !is_beyond_chance(gap, all_variance)) {
    return std::nullopt;
  }
  const Difference top = top_of(all);
  return SlowRank{&rank, gap, top,
                  top.use.cause == Cause::kPython && top.usual_share > 0};
}

Straggler::Reason reason_of(const SlowRank& slow, const Rank& median) {
  const Rank& rank = *slow.rank;
  const auto& [use, share, usual_share] = slow.top;
  if (use.on_gpu) {
    const double time_ratio =
        to_seconds(rank.gpu->gpu->time.compute) /
        to_seconds(std::max<Nanos>(1, median.gpu->gpu->time.compute));
    const double kernel_ratio =
        static_cast<double>(rank.kernels) /
        static_cast<double>(std::max<std::uint64_t>(1, median.kernels));
    if (is_throttled(*rank.gpu->gpu)) {
      return Straggler::SlowerGpu{time_ratio, rank.gpu->gpu};
    }
    if (kernel_ratio > 1 + (time_ratio - 1) / 2) {
      return Straggler::MoreKernels{rank.kernels, median.kernels};
    }
    return Straggler::SlowerGpu{time_ratio};
  }
  const bool names_a_cause = use.cause != Cause::kPython &&
                             use.cause != Cause::kQueued &&
                             use.cause != Cause::kUnknown && share != 0;
  if (use.place == nullptr && !names_a_cause) return Straggler::NoLineSeen{};
  return Straggler::MoreHostTime{use.cause, share, usual_share,
                                 slow.is_slow_everywhere};
}

// Behind a wait for the DataLoader is a line of its dataset. Null if unknown.
const Frame* loading_line(const RankEvidence& evidence, const SlowRank& slow) {
  if (slow.top.use.cause != Cause::kDataLoader) return nullptr;
  const Rank& rank = *slow.rank;
  Loss loss{.cause = Cause::kDataLoader,
            .whole = rank.span,
            .process = rank.process,
            .thread = &evidence.profile().threads[rank.thread]};
  for (const auto& [blame, time] : rank.charges) {
    if (blame.cause != Cause::kDataLoader) continue;
    loss.charges[blame] = time;
    loss.time += time;
  }
  const auto wait = finding_of(loss, evidence.evidence(), {});
  return wait && evidence.common(wait->place) != slow.top.use.place
             ? wait->place
             : nullptr;
}

// `alike` have one cause, and the worst comes first.
Finding straggler_finding(const RankEvidence& evidence,
                          std::span<const SlowRank> alike,
                          const RankGroup& others, const Rank& median) {
  const SlowRank& worst = alike.front();
  const Rank& rank = *worst.rank;
  Straggler details{.rank = rank.number,
                    .span = rank.span,
                    .cost = worst.cost,
                    .is_measured_on_gpu = rank.gpu != nullptr,
                    .waiting = waiting(&rank),
                    .usual_waiting = waiting(&median),
                    .usual_position = median.position,
                    .reason = reason_of(worst, median),
                    .differs_at = worst.top.use.place,
                    .loads_at = loading_line(evidence, worst),
                    .lateness = rank.lateness};
  for (const Rank* other : others) {
    details.held_up_ranks.push_back(other->number);
  }
  for (const SlowRank& other : alike.subspan(1)) {
    details.similar_ranks.push_back(other.rank->number);
  }
  const Frame* place =
      details.loads_at != nullptr ? details.loads_at : details.differs_at;
  return {.details = std::move(details),
          .place = place,
          .process = &evidence.profile().processes[rank.process],
          .lost = std::llround(worst.cost * static_cast<double>(rank.span)),
          .whole = rank.span};
}

}  // namespace

std::vector<Finding> straggler_findings(const RankEvidence& evidence,
                                        Job& job) {
  std::vector<Finding> findings;
  for (RankGroup& group : comparable(job)) {
    std::ranges::stable_sort(group, {}, waiting);
    const Peers peers(evidence, group);
    // One that is slow, but still waits for a slower one, holds up nobody.
    const double most_waiting =
        (2 * waiting(group.front()) + waiting(&peers.median())) / 3;
    std::vector<std::vector<SlowRank>> kinds;
    std::map<Use, std::size_t> indices;
    RankGroup others;
    for (const Rank* rank : group) {
      const auto straggler =
          waiting(rank) <= most_waiting ? peers.judge(*rank) : std::nullopt;
      if (!straggler) {
        others.push_back(rank);
        continue;
      }
      // It may belong to several groups.
      if (std::exchange(job.rank(rank->number).is_blamed, true)) continue;
      const auto [entry, added] =
          indices.try_emplace(straggler->top.use, kinds.size());
      if (added) kinds.emplace_back();
      kinds[entry->second].push_back(*straggler);
    }
    kinds.resize(std::min(kinds.size(), kMaxStragglerFindings));
    for (const std::vector<SlowRank>& alike : kinds) {
      findings.push_back(
          straggler_finding(evidence, alike, others, peers.median()));
    }
  }
  std::ranges::stable_sort(findings, std::greater(), &Finding::lost);
  return findings;
}

}  // namespace gpuprof::analysis
