#include "lib/analysis/ranks/hangs/by_history.h"

#include <algorithm>
#include <set>

namespace gpuprof::analysis {

// Ranks that still move may only be late, so
// the collective must then have been open for all of the capture, and for far
// longer than is usual.
std::optional<OpenCollective> hung_collective(const HangSearch& search,
                                              bool stands_still) {
  std::map<int, HistoryOwner> owners;
  for (const Rank& rank : search.job.ranks) {
    owners[rank.number] = {rank.process, rank.position.waits()};
  }
  auto open = find_open_collective(search.evidence.evidence(), owners);
  if (!open || stands_still || open->is_mismatch()) return open;
  const Nanos window = search.evidence.evidence()
                           .capture_of(search.job.ranks.front().thread)
                           .duration;
  if (open->age < std::max({kMinStandstill, window,
                            kMinRatioToEarlierWait * open->usual_gap})) {
    return std::nullopt;
  }
  return open;
}

std::vector<Finding> hangs_by_history(HangSearch& search,
                                      const OpenCollective& open) {
  std::vector<RanksAt> others;
  std::vector<RanksAt> odd;
  const std::set<int> odd_ranks(open.odd.ranks.begin(), open.odd.ranks.end());
  for (const RanksAt& group : group_by_position(search.job)) {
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
    odd.resize(std::min(odd.size(), kMaxHangFindings));
    for (const RanksAt& group : odd) {
      findings.push_back(stuck_ranks(search, group, others));
    }
    return findings;
  }
  // The host of a GPU has gone on, so the line is that of the call. If autograd
  // made that, it is the line of the call that was due.
  findings.push_back(
      finding_of(search,
                 {Hang::Shape::kDifferentCalls, group_by_position(search.job),
                  odd.front()},
                 open.odd.ranks.size() < open.usual.ranks.size()));
  const Frame* place =
      open.odd.place != nullptr ? open.odd.place : open.usual.place;
  if (place != nullptr) findings.back().place = place;
  return findings;
}

std::optional<Finding> hang_on_unseen_ranks(HangSearch& search,
                                            const OpenCollective& open) {
  if (open.problem != OpenCollective::Problem::kUnseenRanks) {
    return std::nullopt;
  }
  const std::vector<int> missing = missing_ranks(search);
  if (missing.empty()) return std::nullopt;
  const std::vector<RanksAt> groups = group_by_position(search.job);
  return finding_of(
      search, {Hang::Shape::kSameCall, groups, groups[0], missing}, false);
}

}  // namespace gpuprof::analysis
