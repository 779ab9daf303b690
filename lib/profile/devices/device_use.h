// What NVML says of a GPU, and so of all its users together.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

namespace gpuprof::profile {

enum class ThrottleReason : std::uint8_t {
  kHeat,
  kPowerBrake,  // The power supply has asked for it.
  kHardware,    // Either of those; older devices do not tell which.
  kPowerLimit,
  kClockSetting,
};

// What a device does not tell is empty.
struct DeviceHealth {
  std::uint64_t readings = 0;
  // How many of them show it throttled, by reason, and its mean clock in those.
  std::map<ThrottleReason, std::uint64_t> throttled = {};
  std::optional<double> throttled_clock_mhz = {};
  bool tells_throttling = false;
  std::optional<double> clock_mhz = {};  // The mean.
  std::optional<std::uint32_t> max_clock_mhz = {};
  std::optional<std::uint32_t> peak_celsius = {};
  // These two are since the driver was loaded.
  std::optional<std::uint64_t> corrected_ecc_errors = {};
  std::optional<std::uint64_t> uncorrected_ecc_errors = {};
  // The widest while it worked: an idle link may narrow to save power.
  std::optional<std::uint32_t> pcie_width = {};
  std::optional<std::uint32_t> max_pcie_width = {};
  std::map<std::uint32_t, std::uint64_t> xids = {};  // How many of each.
  bool is_lost = false;

  double throttled_share() const {
    std::uint64_t count = 0;
    for (const auto& [reason, times] : throttled) count += times;
    return count == 0
               ? 0
               : static_cast<double>(count) / static_cast<double>(readings);
  }
};

struct DeviceUse {
  std::optional<double> utilization_percent;
  std::optional<std::uint64_t> peak_memory;
  std::optional<std::uint64_t> total_memory;
  std::optional<double> power_watts;
  DeviceHealth health = {};
};

}  // namespace gpuprof::profile
