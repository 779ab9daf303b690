#include "lib/report/words/compile/guards.h"

#include <fmt/core.h>

#include "lib/report/words/phrases.h"

namespace gpuprof::report {

std::string guard_text(const analysis::Recompiles& recompiles) {
  using profile::GuardKind;
  const std::string subject =
      recompiles.guard_kind == GuardKind::kOther
          ? fmt::format("\"{}\"", recompiles.guard)
          : fmt::format(
                "the {} of {}",
                recompiles.guard_kind == GuardKind::kShape ? "shape" : "value",
                recompiles.guard);
  return recompiles.guard_line == nullptr
             ? subject
             : subject + ", read" + in_place(recompiles.guard_line);
}

}  // namespace gpuprof::report
