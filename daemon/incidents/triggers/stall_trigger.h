#pragma once

#include <deque>

#include "daemon/incidents/triggers/trigger.h"

namespace gpuprof::incidents {

// For a process that trains: its signs of progress have stopped, for far longer
// than they do within a step.
class StallTrigger {
 public:
  enum class Sign : std::uint8_t {
    kWork,      // It was seen at another line of PyTorch's.
    kBackward,  // It was seen in a new backward pass.
    kStep,      // Its optimizer's counter rose.
  };

  // In the order of time, but for a count that comes a little late.
  void add(Nanos time, Sign sign, Alarms& alarms);
  void check(Nanos time, Alarms& alarms) const;

  // Whether it has made enough steps to be judged by them.
  bool trains() const { return limit_ > 0; }

 private:
  std::optional<Nanos> last_sign_;
  bool is_counted_ = false;
  std::optional<Nanos> longest_gap_;  // In this step. Empty before the first.
  std::deque<Nanos> longest_gaps_;    // Of the last few.
  Nanos limit_ = 0;
};

}  // namespace gpuprof::incidents
