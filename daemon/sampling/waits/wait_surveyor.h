#pragma once

#include <optional>
#include <span>

#include "daemon/discovery/process_tree.h"
#include "daemon/sampling/options.h"
#include "daemon/sampling/target/target.h"

namespace gpuprof::sampling {

// Records what threads wait for, while some process may be hung. It stops no
// thread, and belongs to the sampling thread.
class WaitSurveyor {
 public:
  // `options` must outlive it.
  explicit WaitSurveyor(const Options& options) : options_(options) {}

  // At most once a second, and seldom enough to take a two-hundredth of the
  // time.
  bool is_due() const { return now() >= next_; }

  // As of the last tick. Empty if no process looks hung.
  std::optional<v1::WaitSurvey> survey(std::span<Target* const> targets,
                                       const discovery::ProcessTree& tree);

 private:
  static constexpr Nanos kPeriod = kSecond;

  const Options& options_;
  Nanos next_ = now() + kPeriod;
};

}  // namespace gpuprof::sampling
