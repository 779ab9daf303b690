#include "lib/analysis/diff/periods.h"

#include <algorithm>

#include "lib/analysis/time/steps.h"

namespace gpuprof::diff {
namespace {

using analysis::View;
using profile::Profile;

// A file may hold several captures, one after another or from several hosts.
Nanos offset_of_capture(const Profile& profile, std::size_t capture) {
  constexpr Nanos kFarthest = Nanos{1} << 60;  // For a damaged file's clock.
  const auto start = [&](std::size_t index) {
    return std::clamp(profile.captures[index].start_realtime, Nanos{0},
                      4 * kFarthest);
  };
  return std::clamp(start(capture) - start(0), -kFarthest, kFarthest);
}

void extend(std::vector<Period>& periods, Period next) {
  if (next.end <= next.start) return;
  if (periods.empty() || next.start > periods.back().end) {
    periods.push_back(next);
  }
  periods.back().end = std::max(periods.back().end, next.end);
}

}  // namespace

Nanos offset_of(const Profile& profile, const profile::Thread& thread) {
  return offset_of_capture(profile, profile.processes[thread.process].capture);
}

bool is_trace(const Profile& profile) {
  return std::ranges::any_of(profile.captures, &profile::Capture::is_trace);
}

std::vector<Period> observed_time(const View& view) {
  const Profile& profile = view.profile();
  std::vector<Period> all;
  if (is_trace(profile) || profile.is_of_snapshot_files()) {
    const profile::TimeRange& range = view.options().range;
    extend(all, {range.from, std::min(range.to, profile.duration)});
    return all;
  }
  for (std::size_t thread = 0; thread < profile.threads.size(); ++thread) {
    const Nanos offset = offset_of(profile, profile.threads[thread]);
    std::vector<Period> own;
    for (const profile::Span& span : profile.timeline.spans[thread]) {
      extend(own, {span.start + offset, span.end + offset});
    }
    all.insert(all.end(), own.begin(), own.end());
  }
  std::ranges::sort(all, {}, &Period::start);
  std::vector<Period> merged;
  for (const Period& period : all) extend(merged, period);
  return merged;
}

double effective_tick(const Profile& profile,
                      const std::vector<Period>& observed) {
  double weights = 0;
  double squares = 0;
  for (std::size_t capture = 0; capture < profile.captures.size(); ++capture) {
    const Nanos offset = offset_of_capture(profile, capture);
    Nanos last = offset;
    for (Nanos tick : profile.captures[capture].ticks) {
      tick += offset;
      const auto around =
          std::ranges::lower_bound(observed, tick, {}, &Period::end);
      if (around == observed.end() || tick <= around->start) continue;
      const auto weight =
          static_cast<double>(tick - std::max(last, around->start));
      weights += weight;
      squares += weight * weight;
      last = tick;
    }
  }
  return weights > 0 ? squares / weights : 0;
}

Steps whole_steps(const View& view) {
  const Profile& profile = view.profile();
  const std::vector<Period> observed = observed_time(view);
  std::vector<analysis::Steps> found = find_steps(analysis::Evidence(view));
  std::ranges::stable_sort(found, {}, [&](const analysis::Steps& one) {
    return std::pair(offset_of(profile, profile.threads[one.thread]),
                     -std::ssize(one.steps));
  });
  Steps result;
  for (const analysis::Steps& one : found) {
    const profile::Thread& thread = profile.threads[one.thread];
    const Nanos offset = offset_of(profile, thread);
    const std::vector<analysis::Step>& steps = one.steps;
    for (std::size_t i = 0; i < steps.size(); ++i) {
      // What happens between two calls of a step function counts too.
      const bool is_last = i + 1 == steps.size();
      if (is_last && i > 0 && steps[i - 1].end < steps[i].start) break;
      const Period step{steps[i].start + offset,
                        (is_last ? steps[i].end : steps[i + 1].start) + offset};
      // Other ranks take the same steps at the same time.
      const bool is_repeat =
          !result.periods.empty() && step.start < result.periods.back().end;
      // A time that was not sampled may hide any number of steps.
      const auto around =
          std::ranges::upper_bound(observed, step.start, {}, &Period::end);
      if (is_repeat || around == observed.end() || step.start < around->start ||
          step.end > around->end) {
        continue;
      }
      result.periods.push_back(step);
      result.thread = &thread;
    }
  }
  return result;
}

}  // namespace gpuprof::diff
