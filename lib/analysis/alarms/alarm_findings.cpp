#include "lib/analysis/alarms/alarm_findings.h"

#include <algorithm>

#include "lib/analysis/alarms/deaths.h"
#include "lib/analysis/alarms/slowdowns.h"
#include "lib/analysis/alarms/stalls.h"
#include "lib/analysis/alarms/time_use.h"

namespace gpuprof::analysis {
namespace {

constexpr std::size_t kMaxLeadingFindings = 8;

Explanation explanation_of(const Evidence& evidence,
                           std::span<const LoopPhases> loops,
                           const Alarm& alarm,
                           std::span<const Finding> findings) {
  switch (alarm.trigger) {
    case Trigger::kStall:
      return explain_stall(evidence, loops, alarm, findings);
    case Trigger::kSlowdown:
      return explain_slowdown(evidence, loops, alarm);
    case Trigger::kMemory:
      return {Finding{.details = MemoryRunningOut{&alarm},
                      .process = &evidence.profile().processes[alarm.process],
                      .time = alarm.noticed}};
    case Trigger::kGpuError:
      if (const auto found =
              std::ranges::find_if(findings, &Finding::is<GpuHealth>);
          found != findings.end()) {
        return {*found};
      }
      break;
    case Trigger::kDeath:
    case Trigger::kUnknown:
      break;
  }
  return {};
}

// An alarm about any thread's waits is about the one that proves to be stuck.
Alarm with_thread(Alarm alarm, const std::optional<Finding>& finding) {
  const auto* deadlock =
      finding ? std::get_if<Deadlock>(&finding->details) : nullptr;
  if (alarm.tid == 0 && deadlock != nullptr &&
      deadlock->stuck.thread != nullptr) {
    alarm.process = deadlock->stuck.thread->process;
    alarm.tid = deadlock->stuck.thread->tid;
  }
  return alarm;
}

bool tells_the_same(const Finding& one, const Finding& other) {
  const auto* health = std::get_if<GpuHealth>(&one.details);
  return one.details.index() == other.details.index() &&
         one.process == other.process && one.place == other.place &&
         (health == nullptr ||
          health->problem == std::get<GpuHealth>(other.details).problem);
}

}  // namespace

AlarmVerdict add_alarm_findings(const Evidence& evidence,
                                std::span<const LoopPhases> loops,
                                std::vector<Finding>& findings) {
  std::vector<const Alarm*> alarms;
  for (const Alarm& alarm : evidence.profile().recording.alarms) {
    alarms.push_back(&alarm);
  }
  std::ranges::stable_sort(alarms, {}, [&](const Alarm* alarm) {
    const Profile& profile = evidence.profile();
    return profile.captures[profile.processes[alarm->process].capture]
               .start_realtime +
           alarm->begin;
  });

  std::vector<Finding> leading;
  const auto is_told = [&leading](const Finding& finding) {
    return std::ranges::any_of(leading, [&](const Finding& one) {
      return tells_the_same(one, finding);
    });
  };
  const auto lead_with = [&](const Finding& finding) {
    if (leading.size() < kMaxLeadingFindings && !is_told(finding) &&
        evidence.view().is_selected(*finding.process)) {
      leading.push_back(finding);
    }
  };
  const std::vector<Finding> deaths = death_findings(evidence);
  AlarmVerdict verdict;
  for (const Alarm* alarm : alarms) {
    const Explanation found = explanation_of(evidence, loops, *alarm, findings);
    verdict.is_confirmed |= !found.is_harmless;
    // Time tells nothing of memory.
    if (alarm == alarms.front() && alarm->trigger != Trigger::kMemory) {
      verdict.changes =
          changes_in(with_thread(*alarm, found.finding), evidence, loops);
    }
    if (found.finding) lead_with(*found.finding);
    if (alarm->trigger == Trigger::kDeath) {
      std::ranges::for_each(deaths, lead_with);
    }
  }
  std::ranges::for_each(deaths, lead_with);
  std::erase_if(findings, is_told);
  findings.insert(findings.begin(), leading.begin(), leading.end());
  return verdict;
}

}  // namespace gpuprof::analysis
