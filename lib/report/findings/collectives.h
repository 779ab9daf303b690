// What a flight recorder tells of a hang, in words.
#pragma once

#include "lib/report/findings/findings.h"

namespace gpuprof::report {

// It has advice only where the calls themselves are at fault.
Wording open_collective_wording(const analysis::OpenCollective& open);

}  // namespace gpuprof::report
