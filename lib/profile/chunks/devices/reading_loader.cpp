#include "lib/profile/chunks/devices/reading_loader.h"

#include <algorithm>
#include <array>

namespace gpuprof::profile {
namespace {

struct ThrottleRule {
  std::uint64_t bits;  // NVML's.
  ThrottleReason reason;
  double below;  // It counts only at less than this share of the highest clock.
};

// A healthy GPU at full load runs at its power limit, and at some 70% of its
// highest clock. The first match counts.
constexpr auto kThrottleRules = std::to_array<ThrottleRule>({
    {0x60, ThrottleReason::kHeat, 0.9},
    {0x80, ThrottleReason::kPowerBrake, 0.9},
    {0x08, ThrottleReason::kHardware, 0.9},
    {0x04, ThrottleReason::kPowerLimit, 0.55},
    {0x02, ThrottleReason::kClockSetting, 0.55},
});
constexpr std::uint64_t kIdleBit = 0x01;
constexpr std::size_t kMaxKindsOfXid = 64;

std::optional<ThrottleReason> throttle_reason(
    const v1::DeviceReading& reading) {
  const std::uint64_t bits = reading.clock_event_reasons();
  if ((bits & kIdleBit) != 0) return std::nullopt;
  const bool has_clocks =
      reading.has_clock_mhz() && reading.max_clock_mhz() > 0;
  for (const ThrottleRule& rule : kThrottleRules) {
    if ((bits & rule.bits) != 0 &&
        (has_clocks ? reading.clock_mhz() < rule.below * reading.max_clock_mhz()
                    : rule.reason < ThrottleReason::kPowerLimit)) {
      return rule.reason;
    }
  }
  return std::nullopt;
}

template <typename T>
void keep_highest(std::optional<T>& highest, bool has_value, T value) {
  if (has_value) highest = std::max(highest.value_or(0), value);
}

}  // namespace

void ReadingLoader::add_health(const v1::DeviceReading& reading,
                               Device& device) {
  DeviceHealth& health = device.use.health;
  ++health.readings;
  health.is_lost |= reading.lost();
  health.tells_throttling |= reading.has_clock_event_reasons();
  const auto reason = throttle_reason(reading);
  if (reason) ++health.throttled[*reason];
  if (reading.has_clock_mhz()) {
    health.clock_mhz = device.clock.add(reading.clock_mhz());
    if (reason) {
      health.throttled_clock_mhz =
          device.throttled_clock.add(reading.clock_mhz());
    }
  }
  keep_highest(health.max_clock_mhz, reading.has_max_clock_mhz(),
               reading.max_clock_mhz());
  keep_highest(health.peak_celsius, reading.has_temperature_celsius(),
               reading.temperature_celsius());
  keep_highest(health.corrected_ecc_errors, reading.has_corrected_ecc_errors(),
               reading.corrected_ecc_errors());
  keep_highest(health.uncorrected_ecc_errors,
               reading.has_uncorrected_ecc_errors(),
               reading.uncorrected_ecc_errors());
  keep_highest(health.pcie_width,
               reading.has_pcie_width() && reading.utilization_percent() > 0,
               reading.pcie_width());
  keep_highest(health.max_pcie_width, reading.has_max_pcie_width(),
               reading.max_pcie_width());
  for (const std::uint32_t xid : reading.xids()) {
    if (health.xids.size() < kMaxKindsOfXid) ++health.xids[xid];
  }
}

void ReadingLoader::add(const v1::DeviceReading& reading,
                        std::span<const std::size_t> processes) {
  Device& device = devices_[reading.uuid()];
  device.name = reading.name();
  device.processes.insert(processes.begin(), processes.end());
  DeviceUse& use = device.use;
  if (reading.has_utilization_percent()) {
    use.utilization_percent =
        device.utilization.add(reading.utilization_percent());
  }
  if (reading.has_power_milliwatts()) {
    use.power_watts = device.power.add(reading.power_milliwatts() / 1e3);
  }
  if (reading.has_memory_used()) {
    keep_highest(use.peak_memory, true, reading.memory_used());
    use.total_memory = reading.memory_total();
  }
  add_health(reading, device);
}

bool ReadingLoader::claim(Gpu& gpu) {
  const auto found = devices_.find(gpu.uuid);
  if (gpu.uuid.empty() || found == devices_.end()) return false;
  Device& device = found->second;
  gpu.use = device.use;
  const bool is_user = device.processes.erase(gpu.process) > 0;
  device.is_claimed |= is_user || gpu.time.events > 0;
  return is_user;
}

void ReadingLoader::add_unclaimed(Profile& profile) const {
  for (const auto& [uuid, device] : devices_) {
    for (const std::size_t process : device.processes) {
      profile.gpus.push_back({.process = process,
                              .uuid = uuid,
                              .name = device.name,
                              .use = device.use});
    }
    // NVML cannot tell who was using such a device.
    if (device.use.health.is_lost && device.processes.empty() &&
        !device.is_claimed) {
      profile.notices.push_back(
          {(uuid.empty() ? "a GPU" : uuid) +
               " has fallen off the bus; any process that used it is stuck",
           "look for Xid 79 in the kernel's log, and restart that host"});
    }
  }
}

}  // namespace gpuprof::profile
