#include "lib/analysis/ranks/hangs/hang_search.h"

#include <algorithm>

namespace gpuprof::analysis {

Finding finding_of(HangSearch& search, Hang hang, bool blames) {
  for (const int number : hang.subject.ranks) {
    search.job.rank(number).is_blamed = blames;
  }
  const Frame* place = hang.subject.position.place;
  const std::size_t process =
      search.job.rank(hang.subject.ranks.front()).process;
  return {.details = std::move(hang),
          .place = place,
          .process = &search.profile.processes[process],
          .lost = search.standstill,
          .whole = search.job.ranks.front().span,
          .blames_process = blames};
}

Finding stuck_ranks(HangSearch& search, const RanksAt& stuck,
                    std::vector<RanksAt> waiting) {
  waiting.resize(std::min(waiting.size(), kMaxHangFindings));
  waiting.push_back(stuck);
  return finding_of(
      search, {Hang::Shape::kSomeAreStuck, std::move(waiting), stuck}, true);
}

// The largest group of any rank tells how many there are.
std::vector<int> missing_ranks(const HangSearch& search) {
  constexpr int kMaxMissing = 1 << 16;
  const Distributed& all = search.profile.distributed;
  int count = search.job.ranks.back().number;
  if (const auto own = all.memberships.find(search.job.ranks.front().process);
      own != all.memberships.end()) {
    for (const std::uint32_t group : own->second) {
      count = std::max(count, static_cast<int>(all.groups[group].ranks.size()));
    }
  }
  std::vector<int> missing;
  for (int number = 0; number < std::min(count, kMaxMissing); ++number) {
    if (!std::ranges::binary_search(search.job.ranks, number, {},
                                    &Rank::number)) {
      missing.push_back(number);
    }
  }
  return missing;
}

}  // namespace gpuprof::analysis
