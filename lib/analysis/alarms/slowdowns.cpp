#include "lib/analysis/alarms/slowdowns.h"

#include "lib/analysis/alarms/time_use.h"

namespace gpuprof::analysis {
namespace {

// A line is named if it has this part of the added time.
constexpr double kLeastPartOfSlowdown = 0.4;
// A host's other users slow every line alike, and mostly not for long.
constexpr Nanos kLongestBusySpell = 120 * kSecond;

Nanos part_of(Nanos step, double share) {
  return static_cast<Nanos>(static_cast<double>(step) * share);
}

}  // namespace

Explanation explain_slowdown(const Evidence& evidence,
                             std::span<const LoopPhases> loops,
                             const Alarm& alarm) {
  const Profile& profile = evidence.profile();
  if (alarm.step <= alarm.usual_step || alarm.usual_step == 0) return {};
  const Nanos added = alarm.step - alarm.usual_step;
  const Nanos whole = alarm.end - alarm.begin;
  Slowdown details{&alarm};
  Explanation found{Finding{
      .details = details,
      .process = &profile.processes[alarm.process],
      .lost = part_of(whole, to_seconds(added) / to_seconds(alarm.step)),
      .whole = whole,
      .time = alarm.begin}};

  Nanos most = part_of(added, kLeastPartOfSlowdown);
  for (const std::uint32_t thread : threads_behind(alarm, evidence, loops)) {
    const auto [before, after] = time_use_around(alarm, evidence, thread);
    if (before.samples == 0 || after.samples == 0) continue;
    // More frequent breaks make the steps between them no slower.
    found.is_harmless |= part_of(alarm.step, after.working_share()) -
                             part_of(alarm.usual_step, before.working_share()) <
                         added / 2;
    details.waits_for_ranks |=
        has_risen(before.share(before.waiting), after.share(after.waiting),
                  before, after);
    for (const auto& [line, time] : after.by_line) {
      const double was = before.share_of(line);
      const Nanos usual = part_of(alarm.usual_step, was);
      const Nanos slow = part_of(alarm.step, after.share(time));
      if (line.second == nullptr || slow - usual <= most ||
          !has_risen(was, after.share(time), before, after)) {
        continue;
      }
      most = slow - usual;
      details.cause = line.first;
      details.before = usual;
      details.after = slow;
      found.finding->place = line.second;
      found.finding->process =
          &evidence.view().process_of(profile.threads[thread]);
    }
  }
  found.is_harmless |=
      found.finding->place == nullptr && alarm.duration < kLongestBusySpell;
  found.finding->blames_process =
      found.finding->place != nullptr || !details.waits_for_ranks;
  found.finding->details = details;
  return found;
}

}  // namespace gpuprof::analysis
