#pragma once

#include <condition_variable>
#include <mutex>
#include <stop_token>

#include "lib/os/clock.h"

namespace gpuprof {

// A request to stop ends it early.
inline void sleep_for(Nanos time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(
      lock, stop, std::chrono::nanoseconds(time), [] { return false; });
}

}  // namespace gpuprof
