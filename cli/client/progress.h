#pragma once

#include "lib/os/clock.h"

namespace gpuprof::cli {

// A line on the standard error, if that is a terminal in whose foreground we
// run.
class ProgressBar {
 public:
  // A `duration` of zero is open-ended.
  ProgressBar(Nanos delay, Nanos duration)
      : start_(now() + delay), duration_(duration) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { erase(); }

  void draw();
  void erase();

 private:
  Nanos start_;
  Nanos duration_;
  bool drawn_ = false;
};

}  // namespace gpuprof::cli
