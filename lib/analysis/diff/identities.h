// Which frames of two captures are the same code, though files have moved and
// been edited.
#pragma once

#include "lib/analysis/diff/noise.h"
#include "lib/analysis/query/view.h"

namespace gpuprof::diff {

// Numbers that both captures share. Only in Python do the two differ.
struct Identity {
  std::uint32_t function = 0;
  std::uint32_t line = 0;
};

// By the id of each view's frames.
Both<std::vector<Identity>> identify(const Both<const analysis::View*>& views);

}  // namespace gpuprof::diff
