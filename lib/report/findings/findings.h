// Findings in words.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/analysis/findings/finding.h"

namespace gpuprof::report {

// Names from the job are in these as they are, so they are not yet printable.
struct Wording {
  std::string cause;        // What is wrong, at which line, and its cost.
  std::string advice = {};  // Empty without evidence for a remedy.
};

Wording wording_of(const analysis::Finding& finding);

// The cause, and then the advice.
std::string text_of(const Wording& words);
inline std::string text_of(const analysis::Finding& finding) {
  return text_of(wording_of(finding));
}

// Each with what would give the evidence.
std::vector<profile::Notice> notices_of(
    std::span<const analysis::Withheld> withheld);

}  // namespace gpuprof::report
