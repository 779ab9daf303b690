#pragma once

#include <cstdint>

#include "lib/os/clock.h"

namespace gpuprof::store {

// How much the store keeps, and for how long. A plain value.
struct Limits {
  std::uint64_t quota = std::uint64_t{4} << 30;  // In bytes.
  std::uint64_t quota_per_user = std::uint64_t{1} << 30;
  Nanos max_age = kSecond * 7 * 24 * 3600;
};

// The same for the recorder's rings.
struct RingLimits {
  std::uint64_t quota = std::uint64_t{2} << 30;
  Nanos keep = kSecond * 24 * 3600;
};

}  // namespace gpuprof::store
