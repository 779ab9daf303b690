#pragma once

#include "daemon/native/symbolizer.h"
#include "daemon/sampler/symbolizer_settings.h"

namespace gpuprof::sampler {

std::unique_ptr<native::Symbolizer> make_symbolizer(
    const SymbolizerSettings& settings, native::Detail detail);

}  // namespace gpuprof::sampler
