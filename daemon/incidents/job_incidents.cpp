#include "daemon/incidents/job_incidents.h"

#include <algorithm>

#include "daemon/store/store_directory.h"

namespace gpuprof::incidents {
namespace {

// What comes this soon after an alarm is taken to follow from the same cause.
constexpr Nanos kAftermath = 60 * kSecond;
// For this long, the same trouble at the same line is the same incident.
constexpr Nanos kMemory = 3600 * kSecond;
constexpr int kMaxAlarmsOfIncident = 32;
// Ranks die one after the other, and a stall ends for each at its own time.
constexpr Nanos kSettling = 2 * kSecond;
constexpr Nanos kLongestWaitToJudge = 600 * kSecond;

Nanos duration_of(const v1::Alarm& alarm) {
  return alarm.end_ns() - alarm.begin_ns();
}

// As two ranks tell of one thing.
bool is_same_event(const v1::Alarm& one, const v1::Alarm& other) {
  if (one.trigger() != other.trigger()) return false;
  const Nanos overlap = std::min(one.end_ns(), other.end_ns()) -
                        std::max(one.begin_ns(), other.begin_ns());
  if (one.trains() && other.trains()) return overlap >= kSecond;
  // A process without steps may have been idle for long before the other
  // stalled.
  if (one.trigger() == v1::Alarm::STALL) {
    return overlap >= kSecond &&
           std::abs(one.begin_ns() - other.begin_ns()) < kShortestStall;
  }
  return overlap >= -kAftermath;
}

// A slowdown or a leak can go on for hours, and must not hide what else
// happens.
bool follows_from(const v1::Alarm& cause, const v1::Alarm& alarm) {
  if (alarm.begin_ns() > cause.end_ns() + kAftermath) return false;
  switch (cause.trigger()) {
    case v1::Alarm::MEMORY:
      return alarm.trigger() == v1::Alarm::DEATH ||
             alarm.begin_ns() >
                 cause.noticed_ns() + cause.left_ns() - kAftermath;
    case v1::Alarm::SLOWDOWN:
    case v1::Alarm::STALL:
      // A job that has gone on is in no trouble from that any more.
      return alarm.begin_ns() <= cause.end_ns() + kSettling &&
             (cause.trigger() == v1::Alarm::STALL ||
              alarm.begin_ns() < cause.begin_ns() + kAftermath ||
              alarm.trigger() == v1::Alarm::DEATH);
    default:
      return true;
  }
}

bool has_same_cause(const v1::Incident& one, const v1::Incident& other) {
  if (one.findings().empty() || other.findings().empty()) return false;
  const v1::Incident::Finding& first = one.findings(0);
  const v1::Incident::Finding& second = other.findings(0);
  return first.file() == second.file() && first.line() == second.line();
}

bool is_due(const v1::Alarm& alarm, std::optional<Nanos> judged) {
  if (!judged) return true;
  // Without steps, a stall shows only once the job is seen to go on.
  if (!alarm.is_open()) return !alarm.trains();
  const Nanos wait = *judged * (alarm.trains() ? 1 : 3);
  return duration_of(alarm) - *judged >= std::min(wait, kLongestWaitToJudge);
}

}  // namespace

bool JobIncidents::merge_into_known(Suspect& suspect) {
  for (Case& one : cases_) {
    for (int i = 0; i < one.record.alarms_size(); ++i) {
      if (!is_same_event(one.record.alarms(i), suspect.alarm)) continue;
      suspect.joined = &one;
      suspect.index = i;
      return true;
    }
  }
  return false;
}

JobIncidents::Case* JobIncidents::case_for(const v1::Alarm& alarm,
                                           const v1::Incident& found) {
  for (auto one = cases_.rbegin(); one != cases_.rend(); ++one) {
    const auto& known = one->record.alarms();
    if ((known[0].trigger() == alarm.trigger() &&
         has_same_cause(one->record, found)) ||
        std::ranges::any_of(known, [&](const v1::Alarm& cause) {
          return follows_from(cause, alarm);
        })) {
      return &*one;
    }
  }
  return nullptr;
}

// The verdict holds for all that are alike, unless a finding tells of them.
void JobIncidents::dismiss(Suspect& suspect, const v1::Incident& found) {
  const v1::Alarm& alarm = suspect.alarm;
  for (auto& [key, other] : suspects_) {
    const v1::Alarm& its = other.alarm;
    const bool is_alike =
        its.is_open() && alarm.is_open() && its.trigger() == alarm.trigger() &&
        its.trains() == alarm.trains() &&
        (its.tid() == 0) == (alarm.tid() == 0) &&
        (its.trains() ? is_same_event(its, alarm)
                      : std::ranges::count(found.findings(), its.pid(),
                                           &v1::Incident::Finding::pid) == 0);
    if (&other == &suspect || is_alike) other.judged = duration_of(its);
  }
}

void JobIncidents::judge(Suspect& suspect, Nanos time,
                         const Services& services) {
  v1::Alarm alarm = suspect.alarm;
  alarm.set_incident(store::new_capture_id());
  Examination found = services.examine({&alarm, 1});
  if (!found.analysis.is_confirmed) {
    dismiss(suspect, found.analysis.incident);
    return;
  }
  Case* one = case_for(alarm, found.analysis.incident);
  // Another process may tell of a stall that still goes on, from another start.
  if (one != nullptr && alarm.trigger() == v1::Alarm::STALL) {
    const v1::Alarm& last = *one->record.alarms().rbegin();
    if (last.trigger() == v1::Alarm::STALL &&
        last.end_ns() - alarm.begin_ns() >= kSecond) {
      suspect.joined = one;
      suspect.index = one->record.alarms_size() - 1;
      return;
    }
  }
  if (one == nullptr) {
    one = &cases_.emplace_back(Case{std::move(found.analysis.incident), time});
    one->record.set_id(alarm.incident());
    one->record.set_is_open(alarm.is_open());
    *one->record.add_alarms() = alarm;
    services.publish(one->record, found.capture, Change::kNew);
    one->due = time + (alarm.is_open() ? kAftermath : kTimeAfter);
  } else {
    alarm.set_incident(one->record.id());
    // The first ones stay, and the last.
    if (one->record.alarms_size() == kMaxAlarmsOfIncident) {
      one->record.mutable_alarms()->RemoveLast();
    }
    *one->record.add_alarms() = alarm;
    one->was_joined = true;
    one->due = std::min(one->due, time + kSettling);
  }
  suspect.joined = one;
  suspect.index = one->record.alarms_size() - 1;
}

void JobIncidents::follow_alarms(Case& one, Nanos time) {
  auto& alarms = *one.record.mutable_alarms();
  for (v1::Alarm& alarm : alarms) alarm.set_is_open(false);
  for (const auto& [key, suspect] : suspects_) {
    if (suspect.joined != &one) continue;
    const v1::Alarm& latest = suspect.alarm;
    v1::Alarm& alarm = alarms[suspect.index];
    const bool is_its_own = latest.pid() == alarm.pid() &&
                            latest.ring() == alarm.ring() &&
                            latest.begin_ns() == alarm.begin_ns();
    if (is_its_own) alarm.set_step_ns(latest.step_ns());
    alarm.set_end_ns(is_its_own && !latest.is_open() && !alarm.is_open()
                         ? latest.end_ns()
                         : std::max(alarm.end_ns(), latest.end_ns()));
    alarm.set_is_open(alarm.is_open() || latest.is_open());
    one.last_alarm = time;
    if (!latest.is_open()) one.due = std::min(one.due, time + kTimeAfter);
  }
  one.record.set_is_open(std::ranges::any_of(alarms, &v1::Alarm::is_open));
}

void JobIncidents::judge_suspects(Nanos time, const Services& services) {
  // The earliest first, since a cause comes before what follows from it.
  std::vector<Suspect*> unjoined;
  for (auto& [key, suspect] : suspects_) {
    if (suspect.joined == nullptr) unjoined.push_back(&suspect);
  }
  std::ranges::stable_sort(unjoined, {}, [](const Suspect* suspect) {
    return suspect->alarm.begin_ns();
  });
  for (Suspect* suspect : unjoined) {
    const v1::Alarm& alarm = suspect->alarm;
    if (merge_into_known(*suspect) || !is_due(alarm, suspect->judged)) continue;
    judge(*suspect, time, services);
  }
}

void JobIncidents::publish_again(Case& one, Nanos time, bool is_over,
                                 const Services& services) {
  const auto& known = one.record.alarms();
  Examination found = services.examine(Alarms(known.begin(), known.end()));
  // One that goes on is published ever more seldom.
  const Nanos age = time - known[0].begin_ns();
  const Nanos last_end = latest_end(known);
  one.due = is_over                        ? kNever
            : one.record.is_open()         ? time + std::max(kAftermath, age)
            : time < last_end + kTimeAfter ? last_end + kTimeAfter + kSettling
                                           : kNever;
  if (found.capture.empty()) return;
  one.record.mutable_findings()->Swap(
      found.analysis.incident.mutable_findings());
  one.record.mutable_changes()->Swap(found.analysis.incident.mutable_changes());
  if (is_over) one.record.set_is_open(false);
  services.publish(
      one.record, found.capture,
      std::exchange(one.was_joined, false) ? Change::kJoined : Change::kGrown);
}

void JobIncidents::make_round(const Alarms& alarms, Nanos time, bool is_over,
                              const Services& services) {
  for (auto& [key, suspect] : suspects_) suspect.alarm.set_is_open(false);
  for (const v1::Alarm& alarm : alarms) {
    suspects_[{alarm.ring(), alarm.trigger(), alarm.pid(), alarm.begin_ns()}]
        .alarm = alarm;
  }
  judge_suspects(time, services);
  for (Case& one : cases_) {
    follow_alarms(one, time);
    if (one.due != kNever && (time >= one.due || is_over)) {
      publish_again(one, time, is_over, services);
    }
  }
  std::erase_if(suspects_, [is_over](const auto& entry) {
    return is_over || !entry.second.alarm.is_open();
  });
  std::erase_if(cases_, [time](const Case& one) {
    return time - one.last_alarm > kMemory;
  });
}

}  // namespace gpuprof::incidents
