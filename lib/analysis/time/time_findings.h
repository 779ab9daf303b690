// The causes that cost a GPU or a thread enough time to be told.
// docs/findings.md gives the rules.
#pragma once

#include <span>

#include "lib/analysis/findings/finding.h"
#include "lib/analysis/time/compile_time.h"
#include "lib/analysis/time/gpu/idle_time.h"
#include "lib/analysis/time/steps.h"

namespace gpuprof::analysis {

// One for each process that has the cause, in no order.
Detected time_findings(const Evidence& evidence,
                       std::span<const IdleTime> idle_gpus,
                       std::span<const Steps> steps,
                       std::span<const CompileTime> compiles);

}  // namespace gpuprof::analysis
