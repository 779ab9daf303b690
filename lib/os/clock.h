#pragma once

#include <cstdint>
#include <ctime>
#include <limits>

namespace gpuprof {

using Nanos = std::int64_t;
inline constexpr Nanos kMicrosecond = 1'000;
inline constexpr Nanos kMillisecond = 1'000'000;
inline constexpr Nanos kSecond = 1'000'000'000;
inline constexpr Nanos kNever = std::numeric_limits<Nanos>::max();

constexpr double to_seconds(Nanos time) {
  return static_cast<double>(time) / kSecond;
}

constexpr timespec to_timespec(Nanos time) {
  return {.tv_sec = time / kSecond, .tv_nsec = time % kSecond};
}

// Captures are on the monotonic clock.
inline Nanos now(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time{};
  ::clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

// A signal ends it early.
inline void sleep_for(Nanos time) {
  const timespec length = to_timespec(time);
  ::nanosleep(&length, nullptr);
}

}  // namespace gpuprof
