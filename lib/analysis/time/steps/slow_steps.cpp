#include "lib/analysis/time/steps/slow_steps.h"

#include <array>
#include <utility>

namespace gpuprof::analysis {
namespace {

constexpr std::size_t kMinStepsToCompare = 5;

Nanos longest_unseen(std::span<const Nanos> ticks, const Step& step) {
  Nanos longest = 0;
  Nanos last = step.start;
  for (auto tick = std::ranges::upper_bound(ticks, step.start);
       tick != ticks.end() && *tick <= step.end; ++tick) {
    longest = std::max(longest, *tick - std::exchange(last, *tick));
  }
  return longest;
}

}  // namespace

Nanos median_of(std::vector<Step> steps) {
  std::ranges::sort(steps, {}, &Step::duration);
  return steps[steps.size() / 2].duration();
}

void find_slow_steps(const Evidence& evidence, Steps& result) {
  if (result.steps.empty()) return;
  result.median = median_of(result.steps);
  if (result.steps.size() < kMinStepsToCompare) return;

  std::array<Charges, 2> charges;  // Of the usual steps, and of the slow.
  std::array<Nanos, 2> counts = {};
  for (Step& step : result.steps) {
    const Nanos unseen =
        result.sampled
            ? longest_unseen(evidence.capture_of(result.thread).ticks, step)
            : 0;
    // A long time without a sample may hide the end of a step, and make two
    // look like one.
    const bool may_be_two = unseen > result.median / 2;
    step.slow =
        !may_be_two && step.duration() > result.median * 3 / 2 + 2 * unseen;
    if (may_be_two) continue;
    ++counts[step.slow];
    evidence.charge(result.thread, step.start, step.end, charges[step.slow]);
  }
  if (counts[0] == 0 || counts[1] == 0) return;
  Charges excess;
  for (const auto& [blame, time] : charges[1]) {
    excess[blame] += time / counts[1];
  }
  for (const auto& [blame, time] : charges[0]) {
    excess[blame] -= time / counts[0];
  }
  result.excess = shares_of(excess);
  std::erase_if(result.excess, [&](const Share& share) {
    return share.time < result.median / 4;
  });
}

}  // namespace gpuprof::analysis
