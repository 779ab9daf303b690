#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "lib/os/clock.h"

namespace gpuprof::agent::cupti {

// Converts from another clock to the monotonic one, by readings of both. The
// other may drift, be set, and count in any unit. The tracer's clock mutex
// guards it.
class ClockMap {
 public:
  void add(Nanos other, Nanos monotonic);

  // Empty for a time that cannot lie in the window.
  std::optional<Nanos> convert(Nanos other) const;

 private:
  struct Reading {
    Nanos other;
    Nanos monotonic;
  };
  std::deque<Reading> readings_;
};

}  // namespace gpuprof::agent::cupti
