#pragma once

#include <map>

#include "daemon/incidents/triggers/trigger.h"

namespace gpuprof::incidents {

// Threads of some process have long waited without a timeout, as the sampler's
// surveys show. Most only wait for work, but so a deadlock is found in any
// thread.
class WaitTrigger {
 public:
  void add(const v1::WaitSurvey& survey);
  void forget_process(int pid) { waits_.erase(pid); }
  void check(Nanos time, Alarms& alarms);

 private:
  struct Wait {
    Nanos since = 0;
    Nanos seen = 0;
    int tid = 0;  // Of the last thread to fall asleep.
    bool is_for_lock = false;
  };

  static std::optional<Wait> wait_of(const v1::WaitSurvey::Process& process,
                                     Nanos time);

  std::map<int, Wait> waits_;  // By pid.
  Nanos longest_lull_ = 0;     // Of the waits for work that have ended.
};

}  // namespace gpuprof::incidents
