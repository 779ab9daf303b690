// The part of the configuration that the service itself follows.
#pragma once

#include <cstdint>

#include "daemon/sampler/symbolizer_settings.h"
#include "lib/os/clock.h"

namespace gpuprof::service {

struct Settings {
  std::uint64_t store_quota = std::uint64_t{4} << 30;  // In bytes.
  std::uint64_t store_quota_per_user = std::uint64_t{1} << 30;
  Nanos store_max_age = kSecond * 7 * 24 * 3600;
  int max_captures = 64;  // Running at once.
  int max_captures_per_user = 16;
  sampler::SymbolizerSettings symbolizer = {.isolated = true};
};

}  // namespace gpuprof::service
