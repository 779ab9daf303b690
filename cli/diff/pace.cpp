#include "cli/diff/pace.h"

#include <cmath>

namespace gpuprof::diff {
namespace {

constexpr double kDeviations = 2.5;
// Unchanged code still varies by this share from run to run.
constexpr double kSlack = 0.03;

// Where the logarithm of a line's factor may lie.
struct Range {
  std::size_t line;
  double low;
  double high;
};

}  // namespace

std::vector<std::size_t> in_proportion(
    const std::vector<Both<Estimate>>& lines) {
  std::vector<Range> ranges;
  for (std::size_t line = 0; line < lines.size(); ++line) {
    const auto& [before, after] = lines[line];
    if (before.value <= 0 || after.value <= 0) continue;
    const double factor = std::log(after.value / before.value);
    const double margin =
        kSlack +
        kDeviations *
            std::sqrt(before.variance() / (before.value * before.value) +
                      after.variance() / (after.value * after.value));
    ranges.push_back({line, factor - margin, factor + margin});
  }

  std::vector<std::size_t> largest;
  bool tied = false;
  // Where most ranges overlap, one of them begins.
  for (const Range& candidate : ranges) {
    std::vector<std::size_t> set;
    for (const Range& range : ranges) {
      if (range.low <= candidate.low && candidate.low <= range.high) {
        set.push_back(range.line);
      }
    }
    if (set.size() < largest.size() || set == largest) continue;
    tied = set.size() == largest.size();
    largest = std::move(set);
  }
  if (tied) largest.clear();
  return largest;
}

}  // namespace gpuprof::diff
