#pragma once

#include <future>
#include <thread>

#include "daemon/recording/recorder.h"
#include "daemon/sampling/loop/sampler.h"
#include "daemon/service/sessions/batch_queue.h"

namespace gpuprof::service {

// One running capture: a sampling thread, a recording thread, and the bounded
// queue between them. Any thread may call stop(), and any but its own may
// destroy it.
class Session {
 public:
  // Returns once the targets are attached, and throws Error if there are none.
  // The recording thread calls `output`, which may throw, and lastly
  // `finished`.
  Session(sampling::Options options, recording::Recorder::Output output,
          std::function<void(std::optional<Error>)> finished);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { stop(); }

  void stop() { stop_.set(); }

 private:
  void sample(std::promise<void> attached, std::promise<Nanos> window);
  void record(std::future<Nanos> window);

  const sampling::Options options_;
  recording::Recorder::Output output_;
  std::function<void(std::optional<Error>)> finished_;
  sampling::StopFlag stop_;
  v1::Sampler sampler_ = {};  // Set before the recording thread starts.

  BatchQueue queue_;

  std::jthread sampling_;
  std::jthread recording_;
};

// Takes one sample on a thread of its own, and returns it unrecorded.
sampling::SampleBatch sample_once(sampling::Options options);

}  // namespace gpuprof::service
