#pragma once

#include <atomic>

#include "daemon/sampler/companion.h"
#include "daemon/sampler/process_tree.h"

namespace gpuprof::sampler {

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

// The sampling loop. It changes its thread's priority, and so needs its own.
class Sampler {
 public:
  // Attaches to the targets. Throws Error if there is nothing to sample.
  Sampler(const Options& options, const StopFlag& stop, BatchSink& sink);

  // Waits for the start and the delay, and returns when the window begins.
  Nanos await_window();

  // The last batch has `end` set.
  void run(Nanos start);

 private:
  void follow_until(Nanos time);
  void begin_companion(Nanos opens);
  v1::End::Reason sample_window(Nanos start);
  v1::End::Reason sample_once();
  void sample_all(Nanos time);
  Nanos account_pauses();
  void hand_on();
  void sleep_until(Nanos time);

  const Options& options_;
  const StopFlag& stop_;
  BatchSink& sink_;
  CaptureContext capture_;
  ProcessTree tree_;
  std::unique_ptr<Companion> companion_;
  Batch batch_;
};

}  // namespace gpuprof::sampler
