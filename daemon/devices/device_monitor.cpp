#include "daemon/devices/device_monitor.h"

#include <dlfcn.h>
#include <nvml.h>

#include <array>
#include <condition_variable>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "lib/base/text.h"

namespace gpuprof::devices {
namespace {

// NVML's own figures change no faster.
constexpr Nanos kPeriod = 200 * kMillisecond;
constexpr Nanos kLongestCall = 2 * kSecond;
constexpr unsigned kMaxProcesses = 256;

// When the calls that have not returned began, in all captures.
struct OpenCalls {
  std::mutex mutex;
  std::multiset<Nanos> starts;
};

// Never destroyed: a call may return as the process exits.
OpenCalls& open_calls() {
  static auto* const instance = new OpenCalls;
  return *instance;
}

void* library() {
  static void* const handle = ::dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  return handle;
}

template <typename Function, typename... Arguments>
bool call(const char* name, Arguments... arguments) {
  auto* function = reinterpret_cast<Function*>(::dlsym(library(), name));
  if (function == nullptr) return false;
  OpenCalls& calls = open_calls();
  std::unique_lock lock(calls.mutex);
  const auto entry = calls.starts.insert(now());
  lock.unlock();
  const nvmlReturn_t result = function(arguments...);
  lock.lock();
  calls.starts.erase(entry);
  return result == NVML_SUCCESS;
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
  // Use version 2, as nvidia-smi does. Version 1 counts the driver's reserve as
  // used.
  nvmlMemory_v2_t exact{};
  exact.version = nvmlMemory_v2;
  if (GPUPROF_NVML(nvmlDeviceGetMemoryInfo_v2, device, &exact)) {
    reading.set_memory_used(exact.used);
    reading.set_memory_total(exact.total);
  } else if (nvmlMemory_t memory{};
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

struct DeviceMonitor::Shared {
  std::mutex mutex;
  std::condition_variable changed;
  bool closed = false;
  std::map<pid_t, std::uint32_t> processes;
  std::vector<v1::DeviceReading> readings;

  bool await_next_round();
  void add_reading(nvmlDevice_t device);
  void run(Nanos opens);
};

bool DeviceMonitor::Shared::await_next_round() {
  std::unique_lock lock(mutex);
  return !changed.wait_for(lock, std::chrono::nanoseconds(kPeriod),
                           [this] { return closed; });
}

void DeviceMonitor::Shared::add_reading(nvmlDevice_t device) {
  v1::DeviceReading reading = read_device(device);
  const std::vector<nvmlProcessInfo_t> users = processes_on(device);
  const std::lock_guard lock(mutex);
  for (const nvmlProcessInfo_t& user : users) {
    const auto ours = processes.find(static_cast<pid_t>(user.pid));
    if (ours != processes.end()) reading.add_processes(ours->second);
  }
  readings.push_back(std::move(reading));
}

void DeviceMonitor::Shared::run(Nanos opens) {
  ::pthread_setname_np(::pthread_self(), "nvml");
  if (library() == nullptr || !call<decltype(nvmlInit_v2)>("nvmlInit_v2")) {
    return;
  }
  unsigned count = 0;
  GPUPROF_NVML(nvmlDeviceGetCount_v2, &count);
  while (await_next_round()) {
    for (unsigned index = 0; index < count && now() >= opens; ++index) {
      if (nvmlDevice_t device = nullptr;
          GPUPROF_NVML(nvmlDeviceGetHandleByIndex_v2, index, &device)) {
        add_reading(device);
      }
    }
  }
  call<decltype(nvmlShutdown)>("nvmlShutdown");
}

DeviceMonitor::DeviceMonitor(Nanos opens)
    : shared_(std::make_shared<Shared>()) {
  // While NVML hangs, each capture would leave one more thread behind.
  if (!is_hung()) std::thread(&Shared::run, shared_, opens).detach();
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

bool DeviceMonitor::is_hung() {
  OpenCalls& calls = open_calls();
  const std::lock_guard lock(calls.mutex);
  return !calls.starts.empty() && now() - *calls.starts.begin() >= kLongestCall;
}

}  // namespace gpuprof::devices
