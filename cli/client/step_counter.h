#pragma once

#include <optional>
#include <string>

#include "lib/analysis/time/steps.h"
#include "lib/base/error.h"

namespace gpuprof::cli {

// Does the work of --iterations: counts the steps in a capture as it is
// written, and afterwards cuts it to them.
class StepCounter {
 public:
  struct Wish {
    std::uint32_t steps = 0;
    std::string function;
    // How long to wait for the next step. Zero is as long as the capture runs.
    Nanos patience = 0;
  };

  StepCounter(Wish wish, Nanos start)
      : wish_(std::move(wish)), last_progress_(start) {}

  // Whether there is no point in going on.
  bool is_done(const std::string& path);

  // Returns why the capture is left whole, if it is. Throws Error.
  std::optional<Error> cut(const std::string& path) const;

 private:
  Wish wish_;
  Nanos last_progress_;
  Nanos next_look_ = 0;
  std::size_t counted_ = 0;
  std::optional<Nanos> too_short_since_;
};

}  // namespace gpuprof::cli
