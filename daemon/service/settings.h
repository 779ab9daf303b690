// The part of the configuration that the service itself follows.
#pragma once

#include "daemon/store/limits.h"
#include "daemon/symbols/symbolizer_settings.h"

namespace gpuprof::service {

// A plain value.
struct Settings {
  store::Limits store;
  int max_captures = 64;  // Running at once.
  int max_captures_per_user = 16;
  symbols::SymbolizerSettings symbolizer = {.isolated = true};
};

}  // namespace gpuprof::service
