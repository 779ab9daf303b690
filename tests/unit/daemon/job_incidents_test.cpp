#include "daemon/incidents/job_incidents.h"

#include <catch2/catch.hpp>

namespace gpuprof::incidents {
namespace {

// A job whose analysis blames `line`, or finds an alarm harmless if that is
// zero.
struct ScriptedJob {
  // Each of the pids has the alarm from now on.
  void alarm_for(int seconds, v1::Alarm::Trigger trigger,
                 const std::vector<int>& pids = {1}) {
    const Nanos begin = time;
    for (int left = seconds; left >= 0; --left) {
      Alarms alarms = lasting;
      for (v1::Alarm& alarm : alarms) alarm.set_end_ns(time);
      for (const int pid : pids) {
        alarms.push_back(
            alarm_of(trigger, begin - 5 * kSecond, time, left > 0));
        alarms.back().set_pid(pid);
        alarms.back().set_trains(trigger == v1::Alarm::STALL);
      }
      incidents.make_round(alarms, time, false, services);
      time += kSecond;
    }
  }
  void rest_for(int seconds) { alarm_for(seconds, {}, {}); }
  std::vector<int> alarms_by_incident() const {
    std::vector<int> counts;
    counts.reserve(order.size());
    for (const std::string& id : order) {
      counts.push_back(published.at(id).alarms_size());
    }
    return counts;
  }

  Nanos time = 1000 * kSecond;
  int line = 10;
  Alarms lasting;
  int examinations = 0;
  std::vector<std::string> order;
  std::map<std::string, v1::Incident> published;
  JobIncidents incidents;
  JobIncidents::Services services = {
      .examine =
          [this](std::span<const v1::Alarm>) {
            ++examinations;
            JobIncidents::Examination found{"capture", {line != 0, {}}};
            found.analysis.incident.add_findings()->set_line(line);
            return found;
          },
      .publish =
          [this](const v1::Incident& incident, std::string_view,
                 JobIncidents::Change change) {
            if (change == JobIncidents::Change::kNew) {
              order.push_back(incident.id());
            }
            published[incident.id()] = incident;
          }};
};

}  // namespace

TEST_CASE("hours of a hang in many ranks, and their deaths, are one incident") {
  ScriptedJob job;
  job.alarm_for(7200, v1::Alarm::STALL, {1, 2, 3, 4});
  job.line = 20;
  job.alarm_for(0, v1::Alarm::DEATH, {2});
  job.rest_for(20);
  job.alarm_for(0, v1::Alarm::DEATH, {1, 3, 4});
  job.rest_for(20);
  REQUIRE(job.alarms_by_incident() == std::vector{2});
  CHECK_FALSE(job.published.begin()->second.is_open());
  CHECK(job.examinations < 20);
}

TEST_CASE(
    "the same stall again joins its incident for an hour, and another line's "
    "does not") {
  ScriptedJob job;
  for (const auto& [line, rest] :
       {std::pair(10, 600), {10, 30}, {20, 4000}, {10, 30}}) {
    job.line = line;
    job.alarm_for(15, v1::Alarm::STALL);
    job.rest_for(rest);
  }
  CHECK(job.alarms_by_incident() == std::vector{2, 1, 1});
}

TEST_CASE("a slow leak does not hide a stall") {
  ScriptedJob job;
  job.lasting = {alarm_of(v1::Alarm::MEMORY, job.time, job.time, true)};
  job.lasting[0].set_left_ns(36'000 * kSecond);
  job.rest_for(600);
  job.alarm_for(15, v1::Alarm::STALL);
  CHECK(job.alarms_by_incident() == std::vector{1, 1});
}

TEST_CASE(
    "a harmless alarm is examined ever more seldom, until it is no longer "
    "harmless") {
  ScriptedJob job;
  job.line = 0;
  job.lasting = {
      alarm_of(v1::Alarm::STALL, job.time - 5 * kSecond, job.time, true)};
  job.lasting[0].set_trains(true);
  job.rest_for(300);
  CHECK(job.order.empty());
  CHECK(job.examinations == 6);
  job.line = 10;
  job.rest_for(30);
  CHECK(job.order.size() == 1);
}

}  // namespace gpuprof::incidents
