#pragma once

#include <algorithm>
#include <functional>
#include <list>
#include <map>
#include <span>

#include "daemon/incidents/triggers/trigger.h"
#include "daemon/incidents/worker/incident_worker.h"

namespace gpuprof::incidents {

// Of one alarm or more.
Nanos latest_end(const std::ranges::range auto& alarms) {
  return std::ranges::max(alarms, {}, &v1::Alarm::end_ns).end_ns();
}

// Makes one job's alarms into incidents, one for each cause. It belongs to one
// thread.
class JobIncidents {
 public:
  enum class Change : std::uint8_t {
    kNew,
    kJoined,  // By another alarm.
    kGrown,   // It has gone on, or ended.
  };
  struct Examination {
    std::string capture;  // Empty if the rings have nothing, or on a failure.
    Analysis analysis = {};
  };
  struct Services {
    // Of the time around these alarms.
    std::function<Examination(std::span<const v1::Alarm>)> examine;
    // Only the id, the alarms, the findings, the changes and `is_open` are set.
    std::function<void(v1::Incident, std::string_view capture, Change)> publish;
  };

  // An incident's capture has this much of the time before it, and after it.
  static constexpr Nanos kTimeBefore = 120 * kSecond;
  static constexpr Nanos kTimeAfter = 10 * kSecond;

  // `alarms` are those that have ended since the last round, and all that are
  // open. Once the job is `over`, nothing waits for a later round.
  void make_round(const Alarms& alarms, Nanos time, bool is_over,
                  const Services& services);

  // Whether a later alarm could still join an incident.
  bool remembers() const { return !cases_.empty(); }

 private:
  struct Case {
    v1::Incident record;
    Nanos last_alarm = 0;  // When one was last open.
    Nanos due = kNever;    // When it is next published.
    bool was_joined = false;
  };
  struct Suspect {
    v1::Alarm alarm;
    // Its duration when it was found harmless.
    std::optional<Nanos> judged = {};
    Case* joined = nullptr;
    int index = 0;  // Among that one's alarms.
  };

  bool merge_into_known(Suspect& suspect);
  Case* case_for(const v1::Alarm& alarm, const v1::Incident& found);
  void judge_suspects(Nanos time, const Services& services);
  void judge(Suspect& suspect, Nanos time, const Services& services);
  void dismiss(Suspect& suspect, const v1::Incident& found);
  void follow_alarms(Case& one, Nanos time);
  static void publish_again(Case& one, Nanos time, bool is_over,
                            const Services& services);

  std::map<std::tuple<std::string, int, int, Nanos>, Suspect> suspects_;
  std::list<Case> cases_;
};

}  // namespace gpuprof::incidents
