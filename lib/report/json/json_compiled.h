#pragma once

#include <span>

#include "lib/report/json/json_diagnosis.h"

namespace gpuprof::report {

Json compiled_of(const analysis::View& view,
                 std::span<const analysis::CompiledCode> all);

}  // namespace gpuprof::report
