#include "lib/report/words/devices/health.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "lib/report/words/phrases.h"

namespace gpuprof::report {
namespace {

struct ThrottleWords {
  std::string_view name;
  std::string_view cause;
  std::string_view advice;
};

// By ThrottleReason.
constexpr auto kThrottleWords = std::to_array<ThrottleWords>({
    {"heat", "heat", "Check its cooling, or move the job to another GPU."},
    {"power_brake", "its host's power brake",
     "Check the host's power supplies and cables."},
    {"hardware", "its hardware, for heat or power,",
     "Check its cooling and its power supply, or move the job to another GPU."},
    {"power_limit", "its power limit",
     "Compare that with its default in `nvidia-smi -q -d POWER`."},
    {"clock_setting", "a clock setting",
     "`nvidia-smi -rac` and `-rgc` take such settings back."},
});

const ThrottleWords& words_of(profile::ThrottleReason reason) {
  return kThrottleWords.at(static_cast<std::size_t>(reason));
}

}  // namespace

profile::ThrottleReason main_throttle_reason(
    const profile::DeviceHealth& health) {
  return std::ranges::max_element(
             health.throttled, {},
             [](const auto& entry) { return entry.second; })
      ->first;
}

std::string_view name_of(profile::ThrottleReason reason) {
  return words_of(reason).name;
}

std::string throttling_text(const profile::DeviceHealth& health) {
  std::string text = fmt::format("throttled by {} for {} of the time",
                                 words_of(main_throttle_reason(health)).cause,
                                 share_text(health.throttled_share()));
  if (health.throttled_clock_mhz && health.max_clock_mhz) {
    text += fmt::format(", to {:.0f} of {} MHz", *health.throttled_clock_mhz,
                        *health.max_clock_mhz);
  }
  if (health.peak_celsius) {
    text += fmt::format(", at up to {} °C", *health.peak_celsius);
  }
  return text;
}

std::string_view advice_on_throttling(const profile::DeviceHealth& health) {
  return words_of(main_throttle_reason(health)).advice;
}

std::vector<std::string> health_figures(const profile::DeviceHealth& health) {
  std::vector<std::string> figures;
  if (health.clock_mhz) {
    figures.push_back(fmt::format("{:.0f} MHz", *health.clock_mhz));
  }
  if (health.peak_celsius) {
    figures.push_back(fmt::format("{} °C", *health.peak_celsius));
  }
  return figures;
}

}  // namespace gpuprof::report
