#pragma once

#include "daemon/sampler/symbolizer_settings.h"
#include "daemon/symbols/symbolizer.h"

namespace gpuprof::sampler {

std::unique_ptr<symbols::Symbolizer> make_symbolizer(
    const SymbolizerSettings& settings, symbols::Detail detail);

}  // namespace gpuprof::sampler
