#pragma once

#include "lib/profile/profile.h"
#include "lib/report/json/json_diagnosis.h"

namespace gpuprof::report {

// Null if no model or optimizer was found to hold any of the pool.
Json owners_of(const profile::Profile& profile,
               const profile::MemoryPool& pool);

}  // namespace gpuprof::report
