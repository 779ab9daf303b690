#pragma once

#include <vector>

#include "lib/analysis/evidence/blame.h"
#include "lib/analysis/findings/finding.h"

namespace gpuprof::analysis {

// Findings of `cpu_starved`, at most one for each cause, the costliest first.
// Other load on the host gives none, since no setting of the job's cures it.
std::vector<Finding> starvation_findings(const Evidence& evidence);

}  // namespace gpuprof::analysis
