#pragma once

#include <atomic>

#include "daemon/sampling/loop/event_source.h"
#include "daemon/sampling/loop/target_set.h"
#include "daemon/sampling/waits/wait_surveyor.h"

namespace gpuprof::sampling {

// Ends a capture early, from any thread.
class StopFlag {
 public:
  void set() {
    set_ = true;
    event_.set();
  }
  bool is_set() const { return set_; }
  void wait(Nanos timeout) const { event_.wait(timeout); }

 private:
  std::atomic<bool> set_ = false;
  os::Event event_;
};

// The sampling loop. It raises the priority of the thread that creates it,
// which becomes the capture's sampling thread, and alone may use it.
class Sampler {
 public:
  // Attaches to the targets. Throws Error if there is nothing to sample.
  Sampler(const Options& options, const StopFlag& stop, BatchSink& sink);

  // What takes the native stacks of running threads.
  v1::Sampler kind() const;

  // Waits for the start and the delay, begins the sources, and returns the time
  // at which the window opened.
  Nanos await_window(EventSources sources);

  // The last batch has `end` set.
  void run(Nanos start);

 private:
  void follow_until(Nanos time);
  void begin_sources(EventSources sources, Nanos opens);
  void review();
  v1::End::Reason sample_window(Nanos start);
  v1::End::Reason sample_once();
  void sample_all(Nanos time);
  Nanos account_pauses();
  Nanos cpu_since_last_tick();
  void send_batch();
  void sleep_until(Nanos time);

  const Options& options_;
  const StopFlag& stop_;
  BatchSink& sink_;
  SampleBatch batch_;
  CaptureContext capture_;
  TargetSet targets_;
  EventSources sources_;  // Empty until they have begun.
  WaitSurveyor waits_{options_};
  Nanos cpu_at_last_tick_ = 0;
};

}  // namespace gpuprof::sampling
