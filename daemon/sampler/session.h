#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>

#include "daemon/sampler/recorder.h"
#include "daemon/sampler/sampler.h"

namespace gpuprof::sampler {

// One running capture: a sampling thread, a recording thread, and the bounded
// queue between them.
class Session : private BatchSink {
 public:
  // Returns once the targets are attached, and throws Error if there are none.
  // The recording thread calls `output`, which may throw, and lastly
  // `finished`.
  Session(Options options, Recorder::Output output,
          std::function<void(std::optional<Error>)> finished);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() override { stop(); }

  void stop() { stop_.set(); }

 private:
  bool is_full() override;
  void push(Batch batch) override;
  void push_when_room(Batch batch) override;
  Batch pop();
  void end_recording();

  void sample(std::promise<void> attached, std::promise<Nanos> window);
  void record(std::future<Nanos> window);

  const Options options_;
  Recorder::Output output_;
  std::function<void(std::optional<Error>)> finished_;
  StopFlag stop_;

  std::mutex mutex_;
  std::condition_variable pushed_;
  std::deque<Batch> queue_;
  std::size_t queued_bytes_ = 0;
  std::condition_variable popped_;
  std::size_t queued_event_bytes_ = 0;
  bool recording_over_ = false;

  std::jthread sampling_;
  std::jthread recording_;
};

// Takes one sample on a thread of its own, and returns it unrecorded.
Batch sample_once(Options options);

}  // namespace gpuprof::sampler
