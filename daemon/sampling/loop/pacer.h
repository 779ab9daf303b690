#pragma once

#include <random>

#include "daemon/sampling/batch.h"

namespace gpuprof::sampling {

// Decides when to sample, and how much time each sample stands for. It belongs
// to the sampling thread.
class Pacer {
 public:
  Pacer(Nanos start, double rate_hz, double max_pause, std::uint32_t seed);

  Nanos due() const { return due_; }
  Nanos last() const { return last_; }
  bool is_throttled() const { return throttled_; }

  // Accounts for a tick that began at `time` and stopped a thread for `pause`.
  Tick tick(Nanos time, Nanos pause, v1::Losses& losses);

 private:
  Nanos jittered_period();

  Nanos period_;
  double max_pause_;
  std::minstd_rand random_;
  Nanos last_;
  Nanos due_;
  Nanos paid_off_;  // When the pauses so far will be within the budget.
  bool throttled_ = false;
};

}  // namespace gpuprof::sampling
