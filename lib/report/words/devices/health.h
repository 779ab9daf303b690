// A GPU's health in words.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/profile/devices/device_use.h"

namespace gpuprof::report {

// The most frequent. It must have been throttled.
profile::ThrottleReason main_throttle_reason(
    const profile::DeviceHealth& health);

// "heat", as in JSON.
std::string_view name_of(profile::ThrottleReason reason);

// "throttled by heat for 80% of the time, to 660 of 1980 MHz, at up to 92 °C".
std::string throttling_text(const profile::DeviceHealth& health);
std::string_view advice_on_throttling(const profile::DeviceHealth& health);

// "1500 MHz" and "60 °C", as far as they are known.
std::vector<std::string> health_figures(const profile::DeviceHealth& health);

}  // namespace gpuprof::report
