#include "daemon/gpu/device_monitor.h"

#include <dlfcn.h>
#include <nvml.h>

#include <array>

namespace gpuprof::gpu {
namespace {

// NVML's own figures change no faster.
constexpr Nanos kPeriod = 200 * kMillisecond;
constexpr unsigned kMaxProcesses = 256;

void* library() {
  static void* const handle = ::dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  return handle;
}

template <typename Function, typename... Arguments>
bool call(const char* name, Arguments... arguments) {
  auto* function = reinterpret_cast<Function*>(::dlsym(library(), name));
  return function != nullptr && function(arguments...) == NVML_SUCCESS;
}
#define GPUPROF_NVML(function, ...) \
  call<decltype(function)>(#function, __VA_ARGS__)

v1::DeviceReading read_device(nvmlDevice_t device) {
  v1::DeviceReading reading;
  reading.set_time_ns(now());
  std::array<char, NVML_DEVICE_UUID_V2_BUFFER_SIZE + 1> text{};
  if (GPUPROF_NVML(nvmlDeviceGetUUID, device, text.data(), text.size() - 1)) {
    reading.set_uuid(valid_utf8(text.data()));
  }
  if (GPUPROF_NVML(nvmlDeviceGetName, device, text.data(), text.size() - 1)) {
    reading.set_name(valid_utf8(text.data()));
  }
  if (nvmlUtilization_t use{};
      GPUPROF_NVML(nvmlDeviceGetUtilizationRates, device, &use)) {
    reading.set_utilization_percent(use.gpu);
  }
  if (nvmlMemory_t memory{};
      GPUPROF_NVML(nvmlDeviceGetMemoryInfo, device, &memory)) {
    reading.set_memory_used(memory.used);
    reading.set_memory_total(memory.total);
  }
  if (unsigned power = 0;
      GPUPROF_NVML(nvmlDeviceGetPowerUsage, device, &power)) {
    reading.set_power_milliwatts(power);
  }
  return reading;
}

std::vector<nvmlProcessInfo_t> processes_on(nvmlDevice_t device) {
  std::vector<nvmlProcessInfo_t> processes(kMaxProcesses);
  unsigned count = kMaxProcesses;
  const bool listed = GPUPROF_NVML(nvmlDeviceGetComputeRunningProcesses_v3,
                                   device, &count, processes.data());
  processes.resize(listed ? std::min(count, kMaxProcesses) : 0);
  return processes;
}

}  // namespace

DeviceMonitor::DeviceMonitor(sampler::BatchSink& sink, Nanos opens)
    : thread_([this, &sink, opens] { run(sink, opens); }) {}

void DeviceMonitor::add_process(pid_t pid, std::uint32_t process) {
  const std::lock_guard lock(mutex_);
  processes_[pid] = process;
}

void DeviceMonitor::run(sampler::BatchSink& sink, Nanos opens) {
  ::pthread_setname_np(::pthread_self(), "nvml");
  if (library() == nullptr || !call<decltype(nvmlInit_v2)>("nvmlInit_v2")) {
    return;
  }
  unsigned count = 0;
  GPUPROF_NVML(nvmlDeviceGetCount_v2, &count);
  while (!stop_.wait(kPeriod)) {
    if (now() < opens) continue;
    sampler::Batch batch;
    for (unsigned index = 0; index < count; ++index) {
      nvmlDevice_t device = nullptr;
      if (!GPUPROF_NVML(nvmlDeviceGetHandleByIndex_v2, index, &device)) {
        continue;
      }
      v1::DeviceReading& reading =
          batch.readings.emplace_back(read_device(device));
      for (const nvmlProcessInfo_t& process : processes_on(device)) {
        const std::lock_guard lock(mutex_);
        const auto ours = processes_.find(static_cast<pid_t>(process.pid));
        if (ours != processes_.end()) reading.add_processes(ours->second);
      }
    }
    sink.push_when_room(std::move(batch));
  }
  call<decltype(nvmlShutdown)>("nvmlShutdown");
}

}  // namespace gpuprof::gpu
