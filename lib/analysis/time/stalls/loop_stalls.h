// Standstills of a loop that otherwise goes round much faster. docs/findings.md
// gives the rules.
#pragma once

#include <vector>

#include "lib/analysis/evidence/blame.h"
#include "lib/analysis/findings/finding.h"

namespace gpuprof::analysis {

// `step` is the thread's median step, or zero if that is not known.
std::vector<Finding> loop_stalls(const Evidence& evidence, std::uint32_t thread,
                                 Nanos step);

}  // namespace gpuprof::analysis
