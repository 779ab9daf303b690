#pragma once

#include <map>

#include "daemon/incidents/triggers/memory_trigger.h"
#include "daemon/incidents/triggers/wait_trigger.h"
#include "daemon/incidents/watch/process_watch.h"
#include "lib/profile/chunks/profile_loader.h"

namespace gpuprof::incidents {

// Turns one ring's chunks into the series that the triggers follow. It holds
// the tables of one stretch, and the samples of one chunk.
class JobTriggers {
 public:
  // The chunks must be a builder's own, in order.
  Alarms add(const v1::Chunk& chunk);

  // Whether its first process is a rank, with no launcher in the ring.
  bool is_rank() const { return is_rank_; }
  void add_vitals(JobVitals& vitals);

 private:
  struct GpuState {
    int pid = 0;  // The last that was seen on it.
    std::optional<std::uint64_t> uncorrected_ecc_errors = {};
    bool is_lost = false;
  };

  void load(const v1::Chunk& chunk);
  void follow_processes(Alarms& alarms);
  void add_deaths(Alarms& alarms);
  void add_usage(const v1::Chunk& chunk);
  void add_gpu_readings(const v1::Chunk& chunk, Alarms& alarms);
  ProcessWatch* watch_of(int pid);

  std::optional<profile::ProfileLoader> loader_;
  Nanos origin_ = 0;
  std::size_t classified_frames_ = 0;
  Nanos next_classification_ = 0;
  std::map<std::uint32_t, int> pids_;  // By id.

  bool is_rank_ = false;
  std::map<int, ProcessWatch>
      processes_;  // These two are by pid, of the living.
  std::map<int, std::uint64_t> rss_bytes_;
  Alarms open_of_processes_;
  WaitTrigger waits_;
  MemoryTrigger memory_;
  std::map<std::string, GpuState> gpus_;
};

}  // namespace gpuprof::incidents
