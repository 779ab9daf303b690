#pragma once

#include <string>

#include "lib/analysis/findings/compile_details.h"

namespace gpuprof::report {

// "the value of self.tag, read in forward (model.py:23)". Names from the job
// are in it as they are.
std::string guard_text(const analysis::Recompiles& recompiles);

}  // namespace gpuprof::report
