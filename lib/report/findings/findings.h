// Findings in words.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/analysis/findings/finding.h"

namespace gpuprof::report {

// The cost, the line and what to try. Names from the job are in it as they are,
// so it is not yet printable.
std::string text_of(const analysis::Finding& finding);

// Each with what would give the evidence.
std::vector<profile::Notice> notices_of(
    std::span<const analysis::Withheld> withheld);

}  // namespace gpuprof::report
