#include "daemon/devices/device_monitor.h"

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "daemon/devices/nvml.h"

namespace gpuprof::devices {

struct DeviceMonitor::Shared {
  std::mutex mutex;
  std::condition_variable changed;
  bool closed = false;
  std::map<pid_t, std::uint32_t> processes;
  std::vector<v1::DeviceReading> readings;

  bool await_next_round(Nanos period);
  void add_reading(Nvml::Reading reading);
  void run(Nanos opens, Nanos period);
};

bool DeviceMonitor::Shared::await_next_round(Nanos period) {
  std::unique_lock lock(mutex);
  return !changed.wait_for(lock, std::chrono::nanoseconds(period),
                           [this] { return closed; });
}

void DeviceMonitor::Shared::add_reading(Nvml::Reading reading) {
  const std::lock_guard lock(mutex);
  for (const pid_t user : reading.users) {
    const auto ours = processes.find(user);
    if (ours != processes.end()) reading.record.add_processes(ours->second);
  }
  readings.push_back(std::move(reading.record));
}

void DeviceMonitor::Shared::run(Nanos opens, Nanos period) {
  ::pthread_setname_np(::pthread_self(), "nvml");
  Nvml nvml;
  while (nvml.device_count() > 0 && await_next_round(period)) {
    for (std::size_t i = 0; i < nvml.device_count() && now() >= opens; ++i) {
      if (auto reading = nvml.read(i)) add_reading(std::move(*reading));
    }
  }
}

DeviceMonitor::DeviceMonitor(Nanos opens, Nanos period)
    : shared_(std::make_shared<Shared>()) {
  // While NVML hangs, each capture would leave one more thread behind.
  if (!Nvml::is_hung()) {
    std::thread(&Shared::run, shared_, opens, period).detach();
  }
}

DeviceMonitor::~DeviceMonitor() {
  const std::lock_guard lock(shared_->mutex);
  shared_->closed = true;
  shared_->changed.notify_all();
}

void DeviceMonitor::add_process(pid_t pid, std::uint32_t process) {
  const std::lock_guard lock(shared_->mutex);
  shared_->processes[pid] = process;
}

std::vector<v1::DeviceReading> DeviceMonitor::take_readings() {
  const std::lock_guard lock(shared_->mutex);
  return std::exchange(shared_->readings, {});
}

}  // namespace gpuprof::devices
