#pragma once

#include <map>

#include "daemon/incidents/triggers/trigger.h"

namespace gpuprof::incidents {

// For a process without steps: its main thread stays at one line, for longer
// than it has there before. Most do that as they wait for work.
class StandstillTrigger {
 public:
  struct Place {
    std::uint64_t stack = 0;  // A hash of its Python frames.
    bool awaits_work = false;
    bool may_be_hung = false;  // So it is worth a look before it ends.
  };

  // The thread was there between the two times.
  void add(Nanos from, Nanos to, Place place, Alarms& alarms);
  void check(Alarms& alarms);

 private:
  bool is_long() const;

  Place place_;
  Nanos since_ = 0;
  Nanos until_ = 0;
  bool is_raised_ = false;
  std::map<std::uint64_t, Nanos>
      longest_stays_;  // By stack, of those that were long.
};

}  // namespace gpuprof::incidents
