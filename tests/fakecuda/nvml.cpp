// NVML, with the fixed readings that README.md lists.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "tests/fakecuda/common.h"

using namespace fakecuda;

struct nvmlDevice_st {};
struct nvmlEventSet_st {
  nvmlDevice_t failing = nullptr;
};

namespace {

constexpr uint64_t kReserved = 16 << 20;  // By the driver.

std::atomic<int> users = 0;
std::array<nvmlDevice_st, 256> devices;

int index_of(nvmlDevice_t device) {
  return static_cast<int>(device - devices.data());
}
nvmlReturn_t status() {
  return users > 0 ? NVML_SUCCESS : NVML_ERROR_UNINITIALIZED;
}

// The faults of health strike one device.
bool suffers(nvmlDevice_t device, std::string_view fault) {
  return has_fault(fault) &&
         index_of(device) == static_cast<int>(setting("FAKECUDA_SICK_DEVICE"));
}

// As the real one does, it leaves the output alone when it fails.
template <typename T>
nvmlReturn_t give_health(nvmlDevice_t device, T* output,
                         std::type_identity_t<T> value) {
  if (suffers(device, "no_health")) return NVML_ERROR_NOT_SUPPORTED;
  if (suffers(device, "lost")) return NVML_ERROR_GPU_IS_LOST;
  *output = value;
  return status();
}

nvmlReturn_t copy_text(const std::string& text, char* output, unsigned length) {
  if (text.size() >= length) return NVML_ERROR_INSUFFICIENT_SIZE;
  std::copy_n(text.c_str(), text.size() + 1, output);
  return status();
}

}  // namespace

nvmlReturn_t nvmlInit_v2() {
  if (setting("FAKECUDA_NO_DRIVER") != 0) return NVML_ERROR_DRIVER_NOT_LOADED;
  ++users;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown() {
  if (users == 0) return NVML_ERROR_UNINITIALIZED;
  --users;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* deviceCount) {
  *deviceCount = device_count();
  return status();
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index,
                                           nvmlDevice_t* device) {
  if (index >= static_cast<unsigned>(device_count())) {
    return NVML_ERROR_INVALID_ARGUMENT;
  }
  *device = &devices.at(index);
  return status();
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid,
                               unsigned length) {
  constexpr const char* kDigits = "0123456789abcdef";
  std::string text = "GPU";
  const auto bytes = device_uuid(index_of(device));
  for (size_t at = 0; at < bytes.size(); ++at) {
    if (at == 0 || at == 4 || at == 6 || at == 8 || at == 10) text += '-';
    text += {kDigits[bytes[at] >> 4], kDigits[bytes[at] & 15]};
  }
  return copy_text(text, uuid, length);
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t, char* name, unsigned length) {
  return copy_text(kDeviceName, name, length);
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t,
                                           nvmlUtilization_t* utilization) {
  while (has_fault("nvml_hangs")) ::pause();
  *utilization = {.gpu = 75, .memory = 40};
  return status();
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t, nvmlMemory_t* memory) {
  const uint64_t total = device_capacity();
  const uint64_t used = total / 4 + kReserved;
  *memory = {.total = total, .free = total - used, .used = used};
  return status();
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t, nvmlMemory_v2_t* memory) {
  if (memory->version != nvmlMemory_v2) {
    return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  }
  memory->total = device_capacity();
  memory->reserved = kReserved;
  memory->used = memory->total / 4;
  memory->free = memory->total - memory->used - kReserved;
  return status();
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t, unsigned* power) {
  *power = 250'000;
  return status();
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device,
                                                     unsigned* infoCount,
                                                     nvmlProcessInfo_t* infos) {
  const char* pids = std::getenv("FAKECUDA_NVML_PIDS");
  std::istringstream list(pids != nullptr ? pids : "");
  std::vector<nvmlProcessInfo_t> found;
  for (std::string pid; std::getline(list, pid, ',');) {
    const size_t colon = pid.find(':');
    if (index_of(device) !=
        (colon == pid.npos ? 0 : std::stoi(pid.substr(colon + 1)))) {
      continue;
    }
    found.push_back(
        {static_cast<unsigned>(std::stoul(pid)), 1ULL << 30, ~0U, ~0U});
  }
  const unsigned room = *infoCount;
  *infoCount = found.size();
  if (found.size() > room) return NVML_ERROR_INSUFFICIENT_SIZE;
  std::copy(found.begin(), found.end(), infos);
  return status();
}

// A healthy GPU at full load is held at its power limit too.
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(
    nvmlDevice_t device, unsigned long long* clocksThrottleReasons) {
  return give_health(device, clocksThrottleReasons,
                     suffers(device, "hot")
                         ? nvmlClocksThrottleReasonHwSlowdown |
                               nvmlClocksThrottleReasonHwThermalSlowdown
                         : nvmlClocksEventReasonSwPowerCap);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t,
                                    unsigned* clock) {
  return give_health(
      device, clock,
      suffers(device, "hot") || suffers(device, "power_cap") ? 660 : 1500);
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t,
                                       unsigned* clock) {
  return give_health(device, clock, 1980);
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device,
                                      nvmlTemperatureSensors_t,
                                      unsigned* temp) {
  return give_health(device, temp, suffers(device, "hot") ? 92 : 60);
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device,
                                         nvmlMemoryErrorType_t errorType,
                                         nvmlEccCounterType_t,
                                         unsigned long long* eccCounts) {
  return give_health(device, eccCounts,
                     errorType == NVML_MEMORY_ERROR_TYPE_CORRECTED ? 3
                     : suffers(device, "ecc")                      ? 2
                                                                   : 0);
}

nvmlReturn_t nvmlDeviceGetCurrPcieLinkWidth(nvmlDevice_t device,
                                            unsigned* currLinkWidth) {
  return give_health(device, currLinkWidth,
                     suffers(device, "narrow_link") ? 4 : 16);
}

nvmlReturn_t nvmlDeviceGetMaxPcieLinkWidth(nvmlDevice_t device,
                                           unsigned* maxLinkWidth) {
  return give_health(device, maxLinkWidth, 16);
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t* set) {
  *set = new nvmlEventSet_st;
  return status();
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) {
  delete set;
  return status();
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device,
                                      unsigned long long eventTypes,
                                      nvmlEventSet_t set) {
  if ((eventTypes & nvmlEventTypeXidCriticalError) != 0 &&
      suffers(device, "xid")) {
    set->failing = device;
  }
  return suffers(device, "no_health") ? NVML_ERROR_NOT_SUPPORTED : status();
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t* data,
                                 unsigned timeoutms) {
  if (set->failing == nullptr) {
    ::usleep(1000 * timeoutms);
    return NVML_ERROR_TIMEOUT;
  }
  *data = {std::exchange(set->failing, nullptr), nvmlEventTypeXidCriticalError,
           74, ~0U, ~0U};
  return status();
}

// PyTorch insists on these before it makes an expandable segment.
nvmlReturn_t nvmlInit() { return nvmlInit_v2(); }

nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int* cudaDriverVersion) {
  *cudaDriverVersion = 13'000;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char* pciBusId,
                                              nvmlDevice_t* device) {
  const char* bus = std::strchr(pciBusId, ':') + 1;
  return nvmlDeviceGetHandleByIndex_v2(std::strtoul(bus, nullptr, 16) - 1,
                                       device);
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t,
                                         nvmlGpuFabricInfoV_t* gpuFabricInfo) {
  gpuFabricInfo->state = NVML_GPU_FABRIC_STATE_NOT_SUPPORTED;
  return status();
}

nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t, unsigned,
                                                 nvmlIntNvLinkDeviceType_t*) {
  return NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t, unsigned,
                                                 nvmlPciInfo_t*) {
  return NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t,
                                                  unsigned* infoCount,
                                                  nvmlProcessInfo_v1_t*) {
  *infoCount = 0;
  return status();
}
