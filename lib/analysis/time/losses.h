// Makes a finding of the time that one cause has cost.
#pragma once

#include <functional>

#include "lib/analysis/findings/finding.h"
#include "lib/analysis/time/compile_time.h"
#include "lib/analysis/time/gpu/idle_time.h"

namespace gpuprof::analysis {

// The time that one cause cost one GPU or one thread.
struct Loss {
  Cause cause = Cause::kUnknown;
  Charges charges = {};
  Nanos time = 0;
  Nanos whole = 0;
  std::size_t process = 0;
  const IdleTime* idle = nullptr;  // Either this,
  const Thread* thread = nullptr;  // or this.

  LostTime loser() const {
    return {idle == nullptr ? std::nullopt : idle->gpu->ordinal, thread};
  }

  // The non-null value of this member of Blame that has the most time, and
  // that time.
  template <typename Part>
  auto top(Part part) const {
    using Pointer = std::decay_t<std::invoke_result_t<Part, const Blame&>>;
    std::map<Pointer, Nanos> sums;
    for (const auto& [blame, lost] : charges) {
      if (const Pointer value = std::invoke(part, blame)) sums[value] += lost;
    }
    return sums.empty() ? std::pair<Pointer, Nanos>()
                        : std::pair<Pointer, Nanos>(largest(sums));
  }
  // Of the gaps that the cause opened. Only for a GPU.
  std::uint64_t count() const {
    std::uint64_t total = 0;
    for (const auto& [blame, times] : idle->counts) {
      if (blame.cause == cause) total += times;
    }
    return total;
  }
};

// Empty if, on a closer look, there is nothing to tell.
std::optional<Finding> finding_of(const Loss& loss, const Evidence& evidence,
                                  std::span<const CompileTime> compiles);

}  // namespace gpuprof::analysis
