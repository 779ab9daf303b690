// The loaders keep a damaged file's times within these, so that what works on a
// profile need not fear overflow.
#pragma once

#include <algorithm>

#include "lib/os/clock.h"

namespace gpuprof::profile {

// Half a year. It fits an Interval, and no sum of a few such times overflows.
inline constexpr Nanos kLongestTime = Nanos{1} << 54;

// Since 1970, the year 2116. Two such times can be added.
inline constexpr Nanos kLatestTime = (Nanos{1} << 62) - 1;

// Takes unsigned times too, as sums that have wrapped around.
constexpr Nanos bounded(std::uint64_t time) {
  return std::clamp(static_cast<Nanos>(time), -kLongestTime, kLongestTime);
}

// For sums of any number of such times, none of them negative.
constexpr Nanos saturated_sum(Nanos sum, Nanos time) {
  return std::min(sum + time, kLatestTime);
}

}  // namespace gpuprof::profile
