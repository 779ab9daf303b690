#pragma once

#include <fmt/core.h>

#include <string>

#include "lib/analysis/findings/finding.h"
#include "lib/report/words/phrases.h"

namespace gpuprof::report {

// "33% of 5.0 s".
inline std::string lost_share_text(const analysis::Finding& finding) {
  return fmt::format("{} of {}", share_text(finding.lost, finding.whole),
                     time_text(finding.whole));
}

// "GPU 0 was idle for 33% of 5.0 s", or "MainThread spent 33% of 5.0 s".
inline std::string cost_text(const analysis::Finding& finding,
                             const analysis::LostTime& time) {
  return time.idle_gpu ? fmt::format("GPU {} was idle for {}", *time.idle_gpu,
                                     lost_share_text(finding))
                       : fmt::format("{} spent {}", time.thread->name,
                                     lost_share_text(finding));
}

// Only then can the user change the line itself.
inline bool is_at_own_line(const analysis::Finding& finding) {
  return finding.place != nullptr && finding.place->traits.is_own;
}

}  // namespace gpuprof::report
