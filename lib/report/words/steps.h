#pragma once

#include <fmt/core.h>

#include <string>

#include "lib/analysis/time/steps.h"
#include "lib/report/words/phrases.h"

namespace gpuprof::report {

// Why steps that were seen are not listed, and what is known of them or would
// count them. Empty if there is nothing to say.
inline std::string why_no_steps(const analysis::Steps& found) {
  if (found.counted > 0) {
    return fmt::format("{} by the optimizer's counter, median {}.",
                       found.counted, time_text(found.counted_median));
  }
  if (found.too_short) {
    return "too short to count by sampling; try --no-native --rate 5000.";
  }
  if (found.passes > 0) {
    return fmt::format(
        "{} backward passes, median {}; --step-function tells how many make a "
        "step.",
        found.passes, time_text(found.median_pass));
  }
  return found.is_unclear ? "the samples do not show where one ends; try "
                            "--step-function, or --no-native --rate 1000."
                          : "";
}

}  // namespace gpuprof::report
