#pragma once

#include "lib/analysis/diagnosis.h"
#include "lib/report/text/summary/screen.h"

namespace gpuprof::report {

// Graph breaks, recompiled functions and fused kernels.
void add_compiled_code(const analysis::View& view,
                       const analysis::Diagnosis& diagnosis, bool verbose,
                       Screen& screen);

}  // namespace gpuprof::report
