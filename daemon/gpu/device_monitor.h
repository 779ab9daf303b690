#pragma once

#include <memory>

#include "daemon/sampler/batch.h"

namespace gpuprof::gpu {

// Reads every GPU's utilisation, memory and power from NVML, if that is there.
// A call can take a second, and on a GPU that has failed it may never return.
// So the calls are made on a thread that nobody waits for.
class DeviceMonitor {
 public:
  // It reads nothing before `opens`.
  explicit DeviceMonitor(Nanos opens);
  DeviceMonitor(const DeviceMonitor&) = delete;
  DeviceMonitor& operator=(const DeviceMonitor&) = delete;
  ~DeviceMonitor();

  void add_process(pid_t pid, std::uint32_t process);

  // Those since the last call.
  std::vector<v1::DeviceReading> take_readings();

  // Empty unless NVML has stopped answering.
  static std::optional<Error> failure();

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
};

}  // namespace gpuprof::gpu
