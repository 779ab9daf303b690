#include "daemon/sampler/symbolizers.h"

#include "daemon/native/local_symbolizer.h"
#include "daemon/native/worker/entry.h"
#include "daemon/native/worker/remote_symbolizer.h"

namespace gpuprof::sampler {

std::unique_ptr<native::Symbolizer> make_symbolizer(
    const SymbolizerSettings& settings, native::Detail detail) {
  // The CLI, which serves only its own user, cannot be a worker.
  if (!settings.isolated || !native::worker::can_start()) {
    return std::make_unique<native::LocalSymbolizer>(detail);
  }
  return std::make_unique<native::worker::RemoteSymbolizer>(
      native::worker::Settings{settings.user, settings.debuginfod_urls,
                               settings.debuginfod_cache},
      detail);
}

}  // namespace gpuprof::sampler
