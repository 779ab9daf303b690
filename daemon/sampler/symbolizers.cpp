#include "daemon/sampler/symbolizers.h"

#include "daemon/symbols/local_symbolizer.h"
#include "daemon/symbols/worker/entry.h"
#include "daemon/symbols/worker/remote_symbolizer.h"

namespace gpuprof::sampler {

std::unique_ptr<symbols::Symbolizer> make_symbolizer(
    const SymbolizerSettings& settings, symbols::Detail detail) {
  // The CLI, which serves only its own user, cannot be a worker.
  if (!settings.isolated || !symbols::worker::can_start()) {
    return std::make_unique<symbols::LocalSymbolizer>(detail);
  }
  return std::make_unique<symbols::worker::RemoteSymbolizer>(
      symbols::worker::Settings{settings.user, settings.debuginfod_urls,
                                settings.debuginfod_cache},
      detail);
}

}  // namespace gpuprof::sampler
