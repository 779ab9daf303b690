// What the ways of finding a job's hang share.
#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "lib/analysis/findings/finding.h"
#include "lib/analysis/ranks/ranks.h"

namespace gpuprof::analysis {

// A standstill that fills the capture must last this long; one that begins in
// it must last longer, and far longer than any wait before it.
inline constexpr Nanos kMinStandstill = 1500 * kMillisecond;
inline constexpr Nanos kMinLateStandstill = 3 * kSecond;
inline constexpr Nanos kMinRatioToEarlierWait = 3;

inline constexpr std::size_t kMaxHangFindings = 3;

struct HangSearch {
  const RankEvidence& evidence;
  const Profile& profile;
  Job& job;
  Nanos standstill = 0;  // Zero if there is only an instant to judge by.
  std::map<std::size_t, Nanos> since = {};  // By process.
};

// These two mark the ranks that they blame.
Finding finding_of(HangSearch& search, Hang hang, bool blames);
Finding stuck_ranks(HangSearch& search, const RanksAt& stuck,
                    std::vector<RanksAt> waiting);

// Those of the job that the capture lacks.
std::vector<int> missing_ranks(const HangSearch& search);

}  // namespace gpuprof::analysis
