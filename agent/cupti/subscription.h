// Our subscription to CUPTI. Switching an activity on or off may wait for the
// device, and so for ever if that is hung. So those calls are made one at a
// time, on threads that only a hand-over to torch.profiler waits for.
#pragma once

#include <optional>

#include "agent/cupti/library.h"
#include "agent/data/notice.h"

namespace gpuprof::agent::cupti {

class Subscription {
 public:
  // Empty on success. `hand_over` is called before torch.profiler reaches
  // CUPTI.
  std::optional<Notice> begin(bool memory, void (*hand_over)());

  // NVIDIA's guide promises correlation ids only with these, which we do not
  // read.
  void enable_call_records();
  bool has_call_records() const { return has_call_records_; }

  void disable_activities() const;

  // Why CUPTI must stay attached, or nothing if it may be finalized.
  std::optional<DetachObstacle> why_not_finalize() const;
  void finalize() const;  // It waits for every context.
  void unsubscribe() const;

  // Only once begin() has succeeded.
  const Library& library() const { return *library_; }

 private:
  std::optional<Library> library_;
  Subscriber subscriber_ = nullptr;
  std::uint32_t version_ = 0;
  bool memory_ = false;
  bool has_call_records_ = false;
};

// Called once, after CUPTI has registered whatever it does at exit.
inline void (*on_first_use)() = nullptr;

}  // namespace gpuprof::agent::cupti
