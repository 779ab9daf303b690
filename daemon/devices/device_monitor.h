#pragma once

#include <sys/types.h>

#include <memory>
#include <vector>

#include "lib/os/clock.h"
#include "proto/capture.pb.h"

namespace gpuprof::devices {

// Reads every GPU's use and health from NVML, if that is there.
// A call can take a second, and on a GPU that has failed it may never return.
// So the calls are made on a detached thread, "nvml". The object itself belongs
// to the sampling thread.
class DeviceMonitor {
 public:
  // It reads nothing before `opens`.
  DeviceMonitor(Nanos opens, Nanos period);
  DeviceMonitor(const DeviceMonitor&) = delete;
  DeviceMonitor& operator=(const DeviceMonitor&) = delete;
  ~DeviceMonitor();

  void add_process(pid_t pid, std::uint32_t process);

  // Those since the last call.
  std::vector<v1::DeviceReading> take_readings();

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
};

}  // namespace gpuprof::devices
