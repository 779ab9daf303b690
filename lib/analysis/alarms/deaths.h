#pragma once

#include "lib/analysis/evidence/blame.h"
#include "lib/analysis/findings/finding.h"

namespace gpuprof::analysis {

// Whether the process is one that a job is about, and no child that only works
// for such a one.
bool leads_job(const Profile& profile, const Process& process);

// Whether that exit was a failure. A job may be asked to end, and ends its
// helpers as it likes.
bool is_death(const Profile& profile, std::size_t process, const Exit& exit);

// The first to die first.
std::vector<Finding> death_findings(const Evidence& evidence);

}  // namespace gpuprof::analysis
