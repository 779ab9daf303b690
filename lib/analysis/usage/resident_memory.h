#pragma once

#include "lib/analysis/evidence/blame.h"
#include "lib/analysis/findings/finding.h"

namespace gpuprof::analysis {

// The finding `copy_on_write`, and a note on memory that grows where no
// allocations were recorded.
Detected resident_memory_findings(const Evidence& evidence);

}  // namespace gpuprof::analysis
