#include "lib/analysis/diff/pace.h"

#include <algorithm>
#include <cmath>

namespace gpuprof::diff {
namespace {

constexpr double kDeviations = 2.5;
// Unchanged code still varies by this share from run to run.
constexpr double kSlack = 0.02;
// The set must have this many lines more than any other.
constexpr double kMinLead = 0.5;

// The logarithm of a line's factor.
struct Factor {
  std::size_t line;
  double value;
  double deviation;
  double support = 0;  // How many lines agree with it, each from 0 to 1.

  double distance_to(const Factor& other) const {
    return std::abs(value - other.value) /
           std::hypot(deviation, other.deviation);
  }
};

}  // namespace

std::vector<std::size_t> in_proportion(
    const std::vector<Both<Estimate>>& lines) {
  std::vector<Factor> factors;
  for (std::size_t line = 0; line < lines.size(); ++line) {
    const auto& [before, after] = lines[line];
    if (before.value <= 0 || after.value <= 0) continue;
    factors.push_back(
        {line, std::log(after.value / before.value),
         std::hypot(kSlack, std::sqrt(before.variance()) / before.value,
                    std::sqrt(after.variance()) / after.value)});
  }
  if (factors.empty()) return {};
  for (Factor& factor : factors) {
    for (const Factor& other : factors) {
      // By the other's deviation alone, or a vague line would get all support.
      const double distance = (factor.value - other.value) / other.deviation;
      factor.support += std::exp(-std::pow(distance / kDeviations, 2));
    }
  }

  const Factor& best = *std::ranges::max_element(factors, {}, &Factor::support);
  std::vector<std::size_t> kept;
  for (const Factor& factor : factors) {
    if (factor.distance_to(best) <= kDeviations) {
      kept.push_back(factor.line);
    } else if (factor.support > best.support - kMinLead) {
      return {};
    }
  }
  return kept;
}

}  // namespace gpuprof::diff
