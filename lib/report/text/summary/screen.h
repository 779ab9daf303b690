// Fits the parts of a summary into a number of lines.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "lib/report/output.h"

namespace gpuprof::report {

// The lowest is cut first.
enum class Importance : std::uint8_t {
  kDetail,
  kContext,
  kBreakdown,
  kFinding
};

class Screen {
 public:
  // Takes what `print` writes, whose first lines must matter most. The first
  // `least_lines` go only with all the rest.
  void add(Importance importance, std::size_t least_lines,
           const std::function<void(Output&)>& print);

  // Cuts the longest parts of the least importance, and then drops them from
  // the last, until the rest fits.
  void fit(std::size_t most_lines);

  void write(Output& output) const;

 private:
  struct Part {
    Importance importance;
    std::size_t least_lines;
    std::vector<std::string> lines;
  };

  std::size_t line_count() const;

  std::vector<Part> parts_;
};

}  // namespace gpuprof::report
