#pragma once

#include <string>
#include <vector>

namespace gpuprof::top {

struct Line {
  enum class Style { kPlain, kStrong, kBar, kWarning };

  std::string text = {};  // Printable.
  Style style = Style::kPlain;
};

using Lines = std::vector<Line>;

}  // namespace gpuprof::top
