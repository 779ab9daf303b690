#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "daemon/incidents/triggers/trigger.h"
#include "daemon/incidents/watch/vitals.h"

namespace gpuprof::incidents {

class JobTriggers;

// Runs the triggers over one ring's chunks as they are made. The ring's
// recording thread adds them, and any thread may ask.
class RingWatch {
 public:
  struct Ring {
    std::string id;
    uid_t uid = 0;
    std::string job;
    int pid = 0;  // These two are of its first process.
    int parent_pid = 0;
  };
  struct News {
    // Those that have ended since the last call, and all that are open. One
    // whose process has gone is in neither.
    Alarms alarms;
    bool has_ended = false;
    // Rings with the same are of one job, as the ranks are that srun starts.
    std::string group;
  };

  explicit RingWatch(Ring ring);
  ~RingWatch();

  const Ring& ring() const { return ring_; }

  void add(const v1::Chunk& chunk, bool was_written);
  void end();

  News take_news();
  JobVitals vitals();

 private:
  const Ring ring_;
  std::mutex mutex_;
  std::unique_ptr<JobTriggers> triggers_;
  Alarms ended_;
  Alarms open_;
  bool has_ended_ = false;
  RecordingCosts costs_;
};

}  // namespace gpuprof::incidents
