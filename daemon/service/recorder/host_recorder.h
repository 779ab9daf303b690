#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "daemon/service/recorder/recorded_job.h"

namespace gpuprof::service {

// The daemon's recorder: it finds jobs, and samples each into a ring. Its own
// thread, "job-finder", starts and ends them. Any thread may call it.
class HostRecorder {
 public:
  // Throws Error if the rings' folder cannot be used.
  HostRecorder(const std::string& state_directory, Settings settings);

  // The limits hold at once. Another rate or choice of processes begins new
  // rings.
  void configure(Settings settings);
  store::Rings& rings() { return rings_; }

 private:
  struct Survey;

  void run(const std::stop_token& stop);
  void make_round(Survey& survey, const Settings& settings);

  store::Rings rings_;
  std::mutex mutex_;
  std::condition_variable_any idle_;
  Settings settings_;
  std::jthread thread_;
};

}  // namespace gpuprof::service
