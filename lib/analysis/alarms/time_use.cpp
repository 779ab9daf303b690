#include "lib/analysis/alarms/time_use.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace gpuprof::analysis {
namespace {

TimeUse time_use(const Evidence& evidence, std::uint32_t thread, Nanos from,
                 Nanos to) {
  TimeUse use;
  Charges charges;
  for (const Span& span : evidence.spans(thread, from, to)) {
    const Nanos start = std::max(span.start, from);
    const Nanos end = std::min(span.end, to);
    if (is_routine_break(evidence.facts(span))) {
      use.breaks += end - start;
      continue;
    }
    use.all += end - start;
    use.samples += static_cast<double>(
        ticks_between(evidence.capture_of(thread), start, end));
    if (waits_for_ranks(evidence, span)) {
      use.waiting += end - start;
    } else {
      evidence.charge(thread, start, end, charges);
    }
  }
  for (const Share& share : shares_of(charges)) {
    use.by_line[{share.cause, share.place}] = share.time;
  }
  return use;
}

}  // namespace

std::pair<TimeUse, TimeUse> time_use_around(const Alarm& alarm,
                                            const Evidence& evidence,
                                            std::uint32_t thread) {
  constexpr Nanos kLongestSide = 300 * kSecond;
  constexpr Nanos kLeadUpToEvent = 10 * kSecond;
  const Nanos shift = shift_between(alarm, thread, evidence);
  const bool is_event =
      alarm.trigger == Trigger::kDeath || alarm.trigger == Trigger::kGpuError;
  const Nanos from = shift + alarm.begin - (is_event ? kLeadUpToEvent : 0);
  const Nanos to = shift + (is_event ? alarm.begin : alarm.end);
  return {time_use(evidence, thread, from - kLongestSide, from),
          time_use(evidence, thread, from, std::min(to, from + kLongestSide))};
}

bool has_risen(double before, double after, const TimeUse& use_before,
               const TimeUse& use_after) {
  constexpr double kLeastDeviations = 3;
  constexpr double kLeastRise = 0.04;
  const double variance = before * (1 - before) / use_before.samples +
                          after * (1 - after) / use_after.samples;
  return after - before >
         std::max(kLeastRise, kLeastDeviations * std::sqrt(variance));
}

std::vector<LineChange> changes_in(const Alarm& alarm, const Evidence& evidence,
                                   std::span<const LoopPhases> loops) {
  constexpr std::size_t kMaxChanges = 3;
  constexpr double kLeastSamples = 20;
  std::vector<LineChange> changes;
  for (const std::uint32_t thread : threads_behind(alarm, evidence, loops)) {
    const auto [before, after] = time_use_around(alarm, evidence, thread);
    if (std::min(before.samples, after.samples) < kLeastSamples) continue;
    for (const auto& [line, time] : after.by_line) {
      const LineChange change{line.second, before.share_of(line),
                              after.share(time)};
      if (change.place != nullptr &&
          has_risen(change.before, change.after, before, after)) {
        changes.push_back(change);
      }
    }
  }
  std::ranges::sort(changes, std::greater(), [](const LineChange& change) {
    return change.after - change.before;
  });
  std::set<const Frame*> told;
  std::erase_if(changes, [&told](const LineChange& change) {
    return told.size() == kMaxChanges || !told.insert(change.place).second;
  });
  return changes;
}

}  // namespace gpuprof::analysis
