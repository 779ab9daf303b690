#include "daemon/symbols/make_symbolizer.h"

#include "daemon/symbols/local_symbolizer.h"
#include "daemon/symbols/worker/entry.h"
#include "daemon/symbols/worker/remote_symbolizer.h"

namespace gpuprof::symbols {

std::unique_ptr<Symbolizer> make_symbolizer(const SymbolizerSettings& settings,
                                            Detail detail) {
  // The CLI, which serves only its own user, cannot be a worker.
  if (!settings.isolated || !worker::can_start()) {
    return std::make_unique<LocalSymbolizer>(detail);
  }
  return std::make_unique<worker::RemoteSymbolizer>(
      worker::Settings{settings.user, settings.debuginfod_urls,
                       settings.debuginfod_cache},
      detail);
}

}  // namespace gpuprof::symbols
