#pragma once

#include <sys/types.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <set>

#include "lib/os/clock.h"

namespace gpuprof::sampling {

// Coordinates the captures that sample one process at the same time. Each
// capture's sampling thread owns a handle; the state behind them is shared.
class SharedProcess {
  struct State;

 public:
  // The right to do something alone. Turns come in the order of asking.
  class [[nodiscard]] Turn {
   public:
    struct Queue {
      std::atomic<std::uint32_t> asked = 0;
      std::atomic<std::uint32_t> served = 0;
    };

    explicit Turn(Queue& queue);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    Queue& queue_;
  };

  explicit SharedProcess(pid_t pid);
  SharedProcess(const SharedProcess&) = delete;
  SharedProcess& operator=(const SharedProcess&) = delete;
  ~SharedProcess();

  // Hold it from looking at a thread until that thread runs again. Otherwise
  // one capture takes another's stop for a sleep, or fails to seize the thread.
  Turn turn_to_stop();
  // Two injections at once would load two agents.
  Turn turn_to_inject();

  // Together, the captures keep to the largest of their budgets, and each has a
  // part in proportion to its own. With the smallest, one could starve the
  // rest.
  void claim_pauses(double budget);
  // What a pause takes out of this capture's own budget.
  Nanos cost_of(Nanos pause) const;

 private:
  std::shared_ptr<State> state_;
  double budget_ = 0;
};

}  // namespace gpuprof::sampling
