#include "lib/analysis/diff/alignment.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace gpuprof::diff {
namespace {

// A pair earns these, and each edit that it takes to explain the pairs costs.
// So a line that now calls something else stays paired if it has not moved, and
// one that has moved is paired if it calls the same.
constexpr double kForAnyPair = 0.3;
constexpr double kForSameCallees = 2;
constexpr double kForSameShare = 0.5;
constexpr double kForEdit = 0.6;
// A line seen fewer times may be missing from the other capture by chance.
constexpr double kSureTimes = 8;
constexpr std::size_t kMaxPairs = 1'000'000;

struct Line {
  std::int64_t number;
  const Sighting* seen;
  double share;
};

std::vector<Line> listed(const Sightings& sightings) {
  double all = 0;
  for (const auto& [number, seen] : sightings) all += seen.times;
  std::vector<Line> lines;
  lines.reserve(sightings.size());
  for (const auto& [number, seen] : sightings) {
    lines.push_back({number, &seen, seen.times / all});
  }
  return lines;
}

double likeness(const Line& a, const Line& b) {
  double same_callees = 0;
  for (const auto& [callee, times] : a.seen->callees) {
    const auto other = b.seen->callees.find(callee);
    if (other == b.seen->callees.end()) continue;
    same_callees +=
        std::sqrt(times / a.seen->times * other->second / b.seen->times);
  }
  const auto sure = [](const Line& line) {
    return std::min(1.0, line.seen->times / kSureTimes);
  };
  return std::sqrt(sure(a) * sure(b)) *
         (kForAnyPair + kForSameCallees * same_callees +
          kForSameShare * std::min(a.share, b.share) /
              std::max(a.share, b.share));
}

}  // namespace

std::vector<std::pair<int, int>> align(const Sightings& before,
                                       const Sightings& after, int shift) {
  std::vector<std::pair<int, int>> pairs;
  const std::vector<Line> old_lines = listed(before);
  const std::vector<Line> new_lines = listed(after);
  if (before.size() * after.size() > kMaxPairs) {
    for (const Line& line : old_lines) {
      const auto moved = static_cast<int>(line.number + shift);
      if (after.contains(moved)) pairs.emplace_back(line.number, moved);
    }
    return pairs;
  }

  // The best run of pairs that ends in a certain pair. Entry 0 is the empty
  // run.
  struct Run {
    double score = 0;
    std::size_t earlier = 0;
    std::pair<int, int> last = {};
  };
  std::vector<Run> runs(1);
  const auto better = [&runs](std::size_t a, std::size_t b) {
    return runs[b].score > runs[a].score ? b : a;
  };
  std::map<std::int64_t, std::size_t> latest_by_shift = {{shift, 0}};
  // Of the old lines so far, and the first so many new lines.
  std::vector<std::size_t> best(new_lines.size() + 1);
  for (const Line& old_line : old_lines) {
    std::vector<std::size_t> next = best;
    for (std::size_t j = 0; j < new_lines.size(); ++j) {
      Run run{runs[best[j]].score - kForEdit,
              best[j],
              {old_line.number, new_lines[j].number}};
      const auto [unedited, is_new] =
          latest_by_shift.try_emplace(new_lines[j].number - old_line.number);
      if (!is_new && runs[unedited->second].score >= run.score) {
        run.score = runs[unedited->second].score;
        run.earlier = unedited->second;
      }
      run.score += likeness(old_line, new_lines[j]);
      unedited->second = runs.size();
      runs.push_back(run);
      next[j + 1] = better(better(next[j + 1], next[j]), unedited->second);
    }
    best = std::move(next);
  }
  for (std::size_t at = best.back(); at != 0; at = runs[at].earlier) {
    pairs.push_back(runs[at].last);
  }
  return pairs;
}

}  // namespace gpuprof::diff
