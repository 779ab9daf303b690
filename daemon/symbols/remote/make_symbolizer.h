#pragma once

#include "daemon/symbols/symbolizer.h"
#include "daemon/symbols/symbolizer_settings.h"

namespace gpuprof::symbols {

// One that uses a worker if `settings` ask for that, and otherwise a local one.
std::unique_ptr<Symbolizer> make_symbolizer(const SymbolizerSettings& settings);

}  // namespace gpuprof::symbols
