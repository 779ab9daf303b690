#pragma once

#include <mutex>
#include <thread>

#include "daemon/incidents/job_incidents.h"
#include "daemon/incidents/watch/ring_watch.h"
#include "daemon/store/rings/rings.h"

namespace gpuprof::incidents {

// Makes incidents of the alarms of all rings, on a thread of its own,
// "incidents". Any thread may call it.
class IncidentKeeper {
 public:
  using Change = JobIncidents::Change;
  // Gets an incident whenever it changes, with its whole capture. It may throw.
  using Publish =
      std::function<void(const v1::Incident&, std::string_view, Change)>;

  struct Totals {
    std::vector<JobVitals> jobs;  // A ring each, of those being recorded.
    // By the pid of a ring's first process, and the trigger.
    std::map<std::pair<int, v1::Alarm::Trigger>, std::uint64_t>
        incidents_of_jobs;
    // These are also of the jobs that have ended.
    std::map<v1::Alarm::Trigger, std::uint64_t> incidents;
    RecordingCosts costs;
  };

  // `rings` must outlive it. It ends with a last round.
  IncidentKeeper(store::Rings& rings, Publish publish);

  void add(std::shared_ptr<RingWatch> watch);
  void set_worker_user(std::string user);
  Totals totals();

 private:
  struct Job {
    std::string label;
    std::map<std::string, Nanos> rings;  // When each was last recorded.
    JobIncidents incidents;
  };
  using JobKey = std::pair<uid_t, std::string>;

  void run(const std::stop_token& stop);
  void make_round(bool is_last);
  JobIncidents::Examination examine(const JobKey& key, const Job& job,
                                    std::span<const v1::Alarm> alarms);
  void publish(const JobKey& key, const Job& job, v1::Incident incident,
               std::string_view capture, Change change);
  bool has_allowance(uid_t user);

  store::Rings& rings_;
  const Publish publish_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<RingWatch>> watches_;
  std::string worker_user_;
  Totals totals_;  // Without the jobs, and with the costs of only those that
                   // ended.

  // The thread's own.
  std::map<JobKey, Job> jobs_;
  std::map<uid_t, Nanos> allowance_spent_;  // Until when.
  std::jthread thread_;
};

}  // namespace gpuprof::incidents
