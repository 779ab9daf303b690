#include "daemon/service/sessions/batch_queue.h"

namespace gpuprof::service {
namespace {

// Samples and events each have this much.
constexpr std::size_t kMaxQueuedBytes = 24 << 20;

std::size_t bytes_in(const sampling::Batch& batch) {
  return std::visit([](const auto& kind) { return kind.bytes(); }, batch);
}

}  // namespace

std::size_t& BatchQueue::bytes_of_kind(const sampling::Batch& batch) {
  return std::holds_alternative<sampling::AgentEvents>(batch) ? event_bytes_
                                                              : sample_bytes_;
}

bool BatchQueue::is_full() {
  const std::lock_guard lock(mutex_);
  return sample_bytes_ > kMaxQueuedBytes;
}

void BatchQueue::push(sampling::Batch batch) {
  {
    const std::lock_guard lock(mutex_);
    bytes_of_kind(batch) += bytes_in(batch);
    queue_.push_back(std::move(batch));
  }
  pushed_.notify_one();
}

void BatchQueue::push_when_room(sampling::AgentEvents events) {
  std::unique_lock lock(mutex_);
  popped_.wait(lock,
               [this] { return event_bytes_ < kMaxQueuedBytes || closed_; });
  if (closed_) return;
  event_bytes_ += events.bytes();
  queue_.emplace_back(std::move(events));
  pushed_.notify_one();
}

sampling::Batch BatchQueue::pop() {
  std::unique_lock lock(mutex_);
  pushed_.wait(lock, [this] { return !queue_.empty(); });
  sampling::Batch batch = std::move(queue_.front());
  queue_.pop_front();
  bytes_of_kind(batch) -= bytes_in(batch);
  popped_.notify_all();
  return batch;
}

void BatchQueue::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  popped_.notify_all();
}

}  // namespace gpuprof::service
