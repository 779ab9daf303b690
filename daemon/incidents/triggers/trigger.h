// A trigger follows one cheap series, and raises an alarm on a suspicion. The
// capture's analysis then decides. Times are on the ring's clock.
#pragma once

#include <optional>
#include <vector>

#include "lib/os/clock.h"
#include "proto/capture.pb.h"

namespace gpuprof::incidents {

// Each check adds the alarm that is open, and any that has just ended. Its
// trigger, pid and begin never change.
using Alarms = std::vector<v1::Alarm>;

inline v1::Alarm alarm_of(v1::Alarm::Trigger trigger, Nanos begin, Nanos end,
                          bool is_open) {
  v1::Alarm alarm;
  alarm.set_trigger(trigger);
  alarm.set_begin_ns(begin);
  alarm.set_end_ns(end);
  alarm.set_is_open(is_open);
  return alarm;
}

inline constexpr Nanos kShortestStall = 5 * kSecond;

}  // namespace gpuprof::incidents
