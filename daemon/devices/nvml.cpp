#include "daemon/devices/nvml.h"

#include <dlfcn.h>
#include <nvml.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <set>
#include <utility>

#include "lib/base/text.h"
#include "lib/os/clock.h"

// The newer forms of two calls are missing from the drivers before 565.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace gpuprof::devices {
namespace {

constexpr Nanos kLongestCall = 2 * kSecond;
constexpr unsigned kMaxProcesses = 256;
constexpr int kMaxXidsAtOnce = 16;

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
nvmlReturn_t call(const char* name, Arguments... arguments) {
  auto* function = reinterpret_cast<Function*>(::dlsym(library(), name));
  if (function == nullptr) return NVML_ERROR_FUNCTION_NOT_FOUND;
  OpenCalls& calls = open_calls();
  std::unique_lock lock(calls.mutex);
  const auto entry = calls.starts.insert(now());
  lock.unlock();
  const nvmlReturn_t result = function(arguments...);
  lock.lock();
  calls.starts.erase(entry);
  return result;
}
#define GPUPROF_NVML_RESULT(function, ...) \
  call<decltype(function)>(#function, __VA_ARGS__)
#define GPUPROF_NVML(function, ...) \
  (call<decltype(function)>(#function, __VA_ARGS__) == NVML_SUCCESS)

struct Device {
  nvmlDevice_t handle = nullptr;
  v1::DeviceReading next;  // What never changes, and the Xids so far.
};

Device describe(unsigned index) {
  Device device;
  const nvmlReturn_t result =
      GPUPROF_NVML_RESULT(nvmlDeviceGetHandleByIndex_v2, index, &device.handle);
  device.next.set_lost(result == NVML_ERROR_GPU_IS_LOST);
  if (result != NVML_SUCCESS) {
    device.handle = nullptr;
    return device;
  }
  std::array<char, NVML_DEVICE_UUID_V2_BUFFER_SIZE + 1> text{};
  if (GPUPROF_NVML(nvmlDeviceGetUUID, device.handle, text.data(),
                   text.size() - 1)) {
    device.next.set_uuid(valid_utf8(text.data()));
  }
  if (GPUPROF_NVML(nvmlDeviceGetName, device.handle, text.data(),
                   text.size() - 1)) {
    device.next.set_name(valid_utf8(text.data()));
  }
  if (unsigned clock = 0; GPUPROF_NVML(nvmlDeviceGetMaxClockInfo, device.handle,
                                       NVML_CLOCK_SM, &clock)) {
    device.next.set_max_clock_mhz(clock);
  }
  if (unsigned width = 0;
      GPUPROF_NVML(nvmlDeviceGetMaxPcieLinkWidth, device.handle, &width)) {
    device.next.set_max_pcie_width(width);
  }
  return device;
}

void read_use(nvmlDevice_t device, v1::DeviceReading& reading) {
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
}

void read_health(nvmlDevice_t device, v1::DeviceReading& reading) {
  unsigned clock = 0;
  const nvmlReturn_t result = GPUPROF_NVML_RESULT(
      nvmlDeviceGetClockInfo, device, NVML_CLOCK_SM, &clock);
  if (result == NVML_SUCCESS) reading.set_clock_mhz(clock);
  reading.set_lost(result == NVML_ERROR_GPU_IS_LOST);
  if (unsigned long long reasons = 0; GPUPROF_NVML(
          nvmlDeviceGetCurrentClocksThrottleReasons, device, &reasons)) {
    reading.set_clock_event_reasons(reasons);
  }
  if (unsigned degrees = 0; GPUPROF_NVML(nvmlDeviceGetTemperature, device,
                                         NVML_TEMPERATURE_GPU, &degrees)) {
    reading.set_temperature_celsius(degrees);
  }
  if (unsigned long long errors = 0; GPUPROF_NVML(
          nvmlDeviceGetTotalEccErrors, device, NVML_MEMORY_ERROR_TYPE_CORRECTED,
          NVML_VOLATILE_ECC, &errors)) {
    reading.set_corrected_ecc_errors(errors);
  }
  if (unsigned long long errors = 0; GPUPROF_NVML(
          nvmlDeviceGetTotalEccErrors, device,
          NVML_MEMORY_ERROR_TYPE_UNCORRECTED, NVML_VOLATILE_ECC, &errors)) {
    reading.set_uncorrected_ecc_errors(errors);
  }
  if (unsigned width = 0;
      GPUPROF_NVML(nvmlDeviceGetCurrPcieLinkWidth, device, &width)) {
    reading.set_pcie_width(width);
  }
}

std::vector<pid_t> users_of(nvmlDevice_t device) {
  std::vector<nvmlProcessInfo_t> processes(kMaxProcesses);
  unsigned count = kMaxProcesses;
  const bool listed = GPUPROF_NVML(nvmlDeviceGetComputeRunningProcesses_v3,
                                   device, &count, processes.data());
  std::vector<pid_t> users(listed ? std::min(count, kMaxProcesses) : 0);
  for (std::size_t i = 0; i < users.size(); ++i) {
    users[i] = static_cast<pid_t>(processes[i].pid);
  }
  return users;
}

}  // namespace

struct Nvml::State {
  std::vector<Device> devices;
  nvmlEventSet_t events = nullptr;

  void collect_xids();
};

void Nvml::State::collect_xids() {
  nvmlEventData_t event{};
  for (int i = 0; events != nullptr && i < kMaxXidsAtOnce &&
                  GPUPROF_NVML(nvmlEventSetWait_v2, events, &event, 0U);
       ++i) {
    const auto device =
        std::ranges::find(devices, event.device, &Device::handle);
    if (device != devices.end()) device->next.add_xids(event.eventData);
  }
}

Nvml::Nvml() {
  if (library() == nullptr ||
      call<decltype(nvmlInit_v2)>("nvmlInit_v2") != NVML_SUCCESS) {
    return;
  }
  state_ = std::make_unique<State>();
  unsigned count = 0;
  GPUPROF_NVML_RESULT(nvmlDeviceGetCount_v2, &count);
  if (!GPUPROF_NVML(nvmlEventSetCreate, &state_->events)) {
    state_->events = nullptr;
  }
  for (unsigned index = 0; index < count; ++index) {
    const Device& device = state_->devices.emplace_back(describe(index));
    if (device.handle == nullptr || state_->events == nullptr) continue;
    GPUPROF_NVML_RESULT(nvmlDeviceRegisterEvents, device.handle,
                        nvmlEventTypeXidCriticalError, state_->events);
  }
}

Nvml::~Nvml() {
  if (!state_) return;
  if (state_->events != nullptr) {
    GPUPROF_NVML_RESULT(nvmlEventSetFree, state_->events);
  }
  call<decltype(nvmlShutdown)>("nvmlShutdown");
}

std::size_t Nvml::device_count() const {
  return state_ ? state_->devices.size() : 0;
}

std::optional<Nvml::Reading> Nvml::read(std::size_t index) {
  state_->collect_xids();
  Device& device = state_->devices[index];
  if (device.handle == nullptr && !device.next.lost()) return std::nullopt;
  Reading reading{device.next, {}};
  device.next.clear_xids();
  reading.record.set_time_ns(now());
  if (device.handle == nullptr) return reading;
  read_use(device.handle, reading.record);
  read_health(device.handle, reading.record);
  reading.users = users_of(device.handle);
  return reading;
}

bool Nvml::is_hung() {
  OpenCalls& calls = open_calls();
  const std::lock_guard lock(calls.mutex);
  return !calls.starts.empty() && now() - *calls.starts.begin() >= kLongestCall;
}

}  // namespace gpuprof::devices
