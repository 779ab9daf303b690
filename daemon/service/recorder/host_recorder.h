#pragma once

#include <list>
#include <mutex>
#include <thread>

#include "daemon/incidents/incident_keeper.h"
#include "daemon/service/recorder/recorded_job.h"

namespace gpuprof::service {

// The recorder: it finds jobs, samples each into a ring, and keeps incidents.
// Its own thread, "job-finder", starts and ends them. Any thread may call it.
class HostRecorder {
 public:
  struct Scope {
    discovery::Query targets = {.pids = {}, .all = true, .job_ids = {}};
    bool is_embedded = false;  // In a user's own process, as `watch` is.
  };

  // Throws Error if the rings' folder cannot be used.
  HostRecorder(const std::string& state_directory, Settings settings,
               Scope scope, incidents::IncidentKeeper::Publish publish);

  // The limits hold at once. Another rate or choice of processes begins new
  // rings.
  void configure(Settings settings);
  store::Rings& rings() { return rings_; }
  incidents::IncidentKeeper::Totals totals() { return keeper_.totals(); }
  // Whether the scope's processes, and all that were recorded, have ended.
  bool is_exhausted() const { return is_exhausted_; }
  bool has_recorded() const { return has_recorded_; }

 private:
  struct Survey;

  void run(const std::stop_token& stop);
  void make_round(Survey& survey, const Settings& settings);

  const Scope scope_;
  store::Rings rings_;
  incidents::IncidentKeeper keeper_;
  std::atomic<bool> is_exhausted_ = false;
  std::atomic<bool> has_recorded_ = false;
  std::mutex mutex_;
  Settings settings_;
  std::jthread thread_;
};

}  // namespace gpuprof::service
