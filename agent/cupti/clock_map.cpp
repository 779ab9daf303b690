#include "agent/cupti/clock_map.h"

#include <algorithm>
#include <cmath>

namespace gpuprof::agent::cupti {
namespace {

constexpr std::size_t kMaxReadings = 4096;
// Readings that are closer give a slope that is mostly noise.
constexpr Nanos kClosest = kMillisecond;
constexpr Nanos kFurthestOutside = kSecond;

}  // namespace

void ClockMap::add(Nanos other, Nanos monotonic) {
  if (!readings_.empty() && monotonic - readings_.back().monotonic < kClosest) {
    return;
  }
  // The clock was set back. Times that it has passed twice are taken as new.
  while (!readings_.empty() && readings_.back().other >= other) {
    readings_.pop_back();
  }
  // The first stays, for a kernel that has run since long ago.
  if (readings_.size() == kMaxReadings) readings_.erase(readings_.begin() + 1);
  readings_.push_back({other, monotonic});
}

std::optional<Nanos> ClockMap::convert(Nanos other) const {
  if (readings_.empty() || other <= 0) return std::nullopt;
  const auto later =
      std::ranges::upper_bound(readings_, other, {}, &Reading::other);
  const Reading& near = later == readings_.begin() ? *later : later[-1];
  double slope = 1;
  if (readings_.size() > 1) {
    const auto end =
        std::clamp(later, readings_.begin() + 1, readings_.end() - 1);
    slope = static_cast<double>(end->monotonic - end[-1].monotonic) /
            static_cast<double>(end->other - end[-1].other);
  }
  const double distance = slope * static_cast<double>(other - near.other);
  const bool outside = later == readings_.begin() || later == readings_.end();
  if (outside && std::abs(distance) > kFurthestOutside) return std::nullopt;
  return near.monotonic + static_cast<Nanos>(distance);
}

}  // namespace gpuprof::agent::cupti
