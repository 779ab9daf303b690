#include "daemon/symbols/remote/make_symbolizer.h"

#include "daemon/symbols/local_symbolizer.h"
#include "daemon/symbols/remote/remote_symbolizer.h"
#include "daemon/symbols/worker/entry.h"

namespace gpuprof::symbols {

std::unique_ptr<Symbolizer> make_symbolizer(
    const SymbolizerSettings& settings) {
  // The CLI, which serves only its own user, cannot be a worker.
  if (!settings.isolated || !worker::can_start()) {
    return std::make_unique<LocalSymbolizer>();
  }
  return std::make_unique<worker::RemoteSymbolizer>(settings);
}

}  // namespace gpuprof::symbols
