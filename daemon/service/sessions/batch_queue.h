#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "daemon/sampling/batch.h"

namespace gpuprof::service {

// The bounded queue in front of a recording thread, which alone pops. Any
// thread may push.
class BatchQueue final : public sampling::BatchSink {
 public:
  bool is_full() override;
  void push(sampling::Batch batch) override;
  void push_when_room(sampling::AgentEvents events) override;

  // Waits for one.
  sampling::Batch pop();
  // Nothing more will be popped, so push_when_room() discards and never waits.
  void close();

 private:
  std::size_t& bytes_of_kind(const sampling::Batch& batch);

  std::mutex mutex_;
  std::condition_variable pushed_;
  std::condition_variable popped_;
  std::deque<sampling::Batch> queue_;
  std::size_t sample_bytes_ = 0;
  std::size_t event_bytes_ = 0;
  bool closed_ = false;
};

}  // namespace gpuprof::service
