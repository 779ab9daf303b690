#pragma once

#include <algorithm>
#include <cstdint>

#include "lib/os/clock.h"

namespace gpuprof::usage {

// Says when one process's pages may be counted. A count holds up the process's
// calls of mmap() for a time that grows with its size, so that time is foreseen
// and saved up for.
class PageBudget {
 public:
  // Counts may take `share` of the time from now on, and `advance` besides.
  PageBudget(double share, Nanos advance, Nanos time)
      : share_(share), paid_until_(time - time_to_save(advance)) {}

  bool allows(std::uint64_t rss_bytes, Nanos time) const {
    const auto cost =
        static_cast<Nanos>(static_cast<double>(rss_bytes) * cost_of_byte_);
    return time_to_save(cost) <= std::min(time - paid_until_, kLongestSaving);
  }

  // A count began at `time` and took `elapsed`, of which it ran for `work`.
  void charge(std::uint64_t rss_bytes, Nanos work, Nanos elapsed, Nanos time) {
    paid_until_ =
        std::max(paid_until_, time - kLongestSaving) + time_to_save(elapsed);
    // In a small process, opening the file takes longer than the walk.
    if (rss_bytes >= kMinMeasuredBytes) {
      cost_of_byte_ =
          static_cast<double>(work) / static_cast<double>(rss_bytes);
    }
  }

 private:
  // This bounds a single count, so a process that is too large gets none.
  static constexpr Nanos kLongestSaving = 20 * kSecond;
  static constexpr std::uint64_t kMinMeasuredBytes = 128 << 20;

  Nanos time_to_save(Nanos cost) const {
    return static_cast<Nanos>(static_cast<double>(cost) / share_);
  }

  double share_;
  Nanos paid_until_;
  // In nanoseconds. Until it has been measured, 12 ms for each GiB.
  double cost_of_byte_ = 12.0 * kMillisecond / (1 << 30);
};

}  // namespace gpuprof::usage
