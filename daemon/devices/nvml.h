#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <vector>

#include "proto/capture.pb.h"

namespace gpuprof::devices {

// One use of NVML, by one thread. Any call may never return.
class Nvml {
 public:
  struct Reading {
    v1::DeviceReading record;  // Without its processes.
    std::vector<pid_t> users;
  };

  // Without the library or a driver, there are no devices.
  Nvml();
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml();

  std::size_t device_count() const;
  std::optional<Reading> read(std::size_t index);

  // Whether a call on any thread has long not returned.
  static bool is_hung();

 private:
  struct State;

  std::unique_ptr<State> state_;  // Null unless NVML has started.
};

}  // namespace gpuprof::devices
