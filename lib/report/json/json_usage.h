#pragma once

#include "lib/profile/profile.h"
#include "lib/report/json/json_diagnosis.h"

namespace gpuprof::report {

// The keys that a report adds to a process. What is unknown is null.
Json usage_of(const profile::Profile& profile, const profile::Process& process);

}  // namespace gpuprof::report
