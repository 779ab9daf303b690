#pragma once

#include <random>

#include "daemon/sampling/batch.h"

namespace gpuprof::sampling {

// Decides when to sample, and how much time each sample stands for. It belongs
// to the sampling thread.
class Pacer {
 public:
  // Shares of the time: that a thread may be paused, and that sampling may run.
  struct Budgets {
    double pause = 1;
    double cpu = 1;
  };

  Pacer(Nanos start, double rate_hz, Budgets budgets, std::uint32_t seed);

  Nanos due() const { return due_; }
  Nanos last() const { return last_; }
  bool is_throttled() const { return pauses_.is_binding || cpu_.is_binding; }

  // Accounts for a tick that began at `time` and held a thread for `pause`. The
  // sampler has run for `cpu` since the last.
  Tick tick(Nanos time, Nanos pause, Nanos cpu, v1::Losses& losses);

 private:
  struct Account {
    double share;
    Nanos paid_off;  // When the costs so far will be within the budget.
    bool is_binding = false;  // It has put off the next tick.

    void charge(Nanos cost, Nanos time);
  };

  Nanos jittered_period();

  Nanos period_;
  std::minstd_rand random_;
  Nanos last_;
  Nanos due_;
  Account pauses_;
  Account cpu_;
};

}  // namespace gpuprof::sampling
