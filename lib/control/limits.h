// What a request may ask for. The CLI checks first, for a better message.
#pragma once

#include <cstddef>

namespace gpuprof::control {

struct Limits {
  double least;
  double most;

  constexpr bool holds(double value) const {
    return value >= least && value <= most;
  }
};

inline constexpr Limits kDurations = {0, 366.0 * 24 * 3600};  // In seconds.
inline constexpr Limits kRates = {0.01, 1'000'000};
inline constexpr Limits kPausePercents = {0.01, 100};
inline constexpr Limits kCpuPercents = {0.1, 100};

// A longer command line is cut when it is recorded.
inline constexpr std::size_t kLongestCommand = 4096;

// The daemon refuses a larger snapshot from an agent.
inline constexpr std::size_t kMaxSnapshotBytes = 32 << 20;

}  // namespace gpuprof::control
