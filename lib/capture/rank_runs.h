// Codes the members of a group as ProcessGroups.Group.rank_runs has them.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace gpuprof::capture {

inline constexpr std::size_t kMaxGroupSize = 1 << 18;

// No rank may be negative.
inline std::vector<std::int32_t> to_rank_runs(std::span<const int> ranks) {
  std::vector<std::int32_t> runs;
  while (!ranks.empty()) {
    const int step = ranks.size() > 1 ? ranks[1] - ranks[0] : 0;
    std::size_t count = 1;
    while (count < ranks.size() && ranks[count] - ranks[count - 1] == step) {
      ++count;
    }
    runs.insert(runs.end(), {ranks[0], step, static_cast<std::int32_t>(count)});
    ranks = ranks.subspan(count);
  }
  return runs;
}

// Empty for runs that no recorder writes.
inline std::vector<int> from_rank_runs(std::span<const std::int32_t> runs) {
  std::vector<int> ranks;
  for (; runs.size() >= 3; runs = runs.subspan(3)) {
    for (std::int64_t i = 0; i < runs[2]; ++i) {
      const std::int64_t rank = runs[0] + i * runs[1];
      if (rank < 0 || rank > std::numeric_limits<int>::max() ||
          ranks.size() == kMaxGroupSize) {
        return {};
      }
      ranks.push_back(static_cast<int>(rank));
    }
  }
  return ranks;
}

}  // namespace gpuprof::capture
