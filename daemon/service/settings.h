// The part of the configuration that the service itself follows.
#pragma once

#include "daemon/store/limits.h"
#include "daemon/symbols/remote/symbol_cache.h"
#include "daemon/symbols/symbolizer_settings.h"

namespace gpuprof::service {

struct RecorderSettings {
  bool enabled = false;
  bool every_python = false;  // Otherwise only what has loaded CUDA.
  int rate_hz = 20;
  store::RingLimits limits;
  std::string on_incident;  // A shell's command line, or empty.
};

// A plain value.
struct Settings {
  RecorderSettings recorder;
  store::Limits store;
  int max_captures = 64;  // Running at once.
  int max_captures_per_user = 16;
  symbols::SymbolizerSettings symbolizer = {
      .isolated = true, .cache = std::make_shared<symbols::SymbolCache>()};

  symbols::SymbolizerSettings symbolizer_for(uid_t caller) const {
    symbols::SymbolizerSettings own = symbolizer;
    own.caller = caller;
    return own;
  }
};

}  // namespace gpuprof::service
