#include "tests/fakecuda/cupti/buffers.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "tests/fakecuda/cupti/library.h"
#include "tests/fakecuda/cupti/records.h"

namespace fakecuda {

void Buffers::set_client(CUpti_BuffersCallbackRequestFunc request,
                         CUpti_BuffersCallbackCompleteFunc give) {
  request_ = request;
  // A buffer requested just before CUPTI finalized still has to go back.
  if (give != nullptr) give_ = give;
}

Buffers::Buffer& Buffers::open_buffer() {
  return open_[version() >= kVersion13_0 ? std::this_thread::get_id()
                                         : std::thread::id()];
}

bool Buffers::make_room(size_t bytes, std::unique_lock<std::mutex>& held) {
  const CUpti_BuffersCallbackRequestFunc request = request_;
  if (request == nullptr) return false;
  Buffer& open = open_buffer();
  if (open.capacity - open.used >= bytes) return true;
  close(std::exchange(open, {}));

  held.unlock();
  Buffer fresh;
  {
    size_t max_records = 0;
    const InCallback scope(Callback::kBuffer);
    request(&fresh.data, &fresh.capacity, &max_records);
  }
  if (fresh.data == nullptr || fresh.capacity == 0) {
    rule_broken("a buffer request was declined");
  }
  if (std::bit_cast<uintptr_t>(fresh.data) % 8 != 0) {
    rule_broken("a buffer is misaligned");
  }
  if (fresh.capacity < bytes) {
    rule_broken("a buffer is too small for one record");
  }
  held.lock();

  ++counters().buffers_held;
  if (!has_client()) {
    close(fresh);
    return false;
  }
  // Where threads share a buffer, another may have fetched one meanwhile.
  close(std::exchange(open_buffer(), fresh));
  return true;
}

void Buffers::append(const void* record, size_t bytes, uint64_t end) {
  Buffer& open = open_buffer();
  std::memcpy(open.data + open.used, record, bytes);
  open.used += bytes;
  open.complete_at = std::max(open.complete_at, end);
}

void Buffers::append_untimed(const void* record, size_t bytes,
                             size_t times_offset,
                             std::shared_ptr<const Timing> timing) {
  Buffer& open = open_buffer();
  open.untimed.emplace_back(open.used + times_offset, std::move(timing));
  append(record, bytes, 0);
}

uint64_t Buffers::Buffer::end() const {
  uint64_t latest = complete_at;
  for (const auto& [offset, timing] : untimed) {
    latest = std::max(latest, timing->end.load());
  }
  return latest;
}

void Buffers::close(const Buffer& buffer) {
  if (buffer.data == nullptr) return;
  full_.push_back(buffer);
  if (!std::exchange(worker_running_, true)) {
    std::thread(&Buffers::deliver_in_background, this).detach();
  }
}

void Buffers::deliver_in_background() {
  while (true) {
    hand_back(Which::kFullAndComplete);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    const std::lock_guard held(mutex_);
    if (full_.empty()) {
      worker_running_ = false;
      return;
    }
  }
}

void Buffers::hand_back(Which which) {
  const std::lock_guard delivering(delivery_);
  std::unique_lock held(mutex_);
  const uint64_t present = now();
  const uint64_t delay = faults().late ? 300'000'000 : 0;
  std::vector<Buffer> due;
  const auto take = [&](const Buffer& buffer) {
    if (which != Which::kAll && buffer.end() > present - delay) {
      return false;
    }
    if (buffer.data != nullptr) due.push_back(buffer);
    return true;
  };
  std::erase_if(full_, take);
  if (which != Which::kFullAndComplete) {
    std::erase_if(open_, [&](const auto& entry) { return take(entry.second); });
  }
  const CUpti_BuffersCallbackCompleteFunc give = give_;
  held.unlock();

  if (faults().unordered) std::reverse(due.begin(), due.end());
  const InCallback scope(Callback::kBuffer);
  for (const Buffer& buffer : due) {
    for (const auto& [offset, timing] : buffer.untimed) {
      const uint64_t end = timing->end;
      const std::array<uint64_t, 2> times = {timing->start, end};
      std::memcpy(buffer.data + offset, times.data(), sizeof times);
    }
    finish_records({buffer.data, buffer.used});
    give(nullptr, 0, buffer.data, buffer.capacity, buffer.used);
    --counters().buffers_held;
  }
}

}  // namespace fakecuda
