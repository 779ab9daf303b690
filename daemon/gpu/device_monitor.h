#pragma once

#include <map>
#include <mutex>
#include <thread>

#include "daemon/sampler/batch.h"
#include "lib/os/file.h"

namespace gpuprof::gpu {

// Reads every GPU's utilisation, memory and power from NVML, if that is there.
// It has a thread of its own, because a call can take a second.
class DeviceMonitor {
 public:
  // It reads nothing before `opens`.
  DeviceMonitor(sampler::BatchSink& sink, Nanos opens);
  DeviceMonitor(const DeviceMonitor&) = delete;
  DeviceMonitor& operator=(const DeviceMonitor&) = delete;
  ~DeviceMonitor() { stop_.set(); }

  void add_process(pid_t pid, std::uint32_t process);

 private:
  void run(sampler::BatchSink& sink, Nanos opens);

  std::mutex mutex_;
  std::map<pid_t, std::uint32_t> processes_;
  os::Event stop_;
  std::jthread thread_;
};

}  // namespace gpuprof::gpu
