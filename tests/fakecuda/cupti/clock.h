// Turns the devices' time into the time that a client sees.
#pragma once

#include <cstdint>

namespace fakecuda {

// What cuptiGetTimestamp gives at `time`.
uint64_t cupti_nanoseconds(uint64_t time);

// Puts the records on a clock of the client's. Null restores the default.
void use_clock(uint64_t (*read)());

// The clock of the records. Like CUPTI, it interpolates between two readings of
// a client's clock, so make one only after the times that it is to convert.
class RecordClock {
 public:
  RecordClock();
  uint64_t operator()(uint64_t time) const;

 private:
  bool foreign_ = false;
  uint64_t time_ = 0;
  uint64_t ticks_ = 0;
  double ticks_per_ns_ = 1;
};

}  // namespace fakecuda
