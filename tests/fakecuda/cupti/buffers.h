// The buffers that a client has lent to CUPTI.
#pragma once

#include <cupti.h>

#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "tests/fakecuda/driver/tracing.h"

namespace fakecuda {

class Buffers {
 public:
  // Guards the buffers, and whatever else must change in step with them. The
  // client is never called while it is held.
  std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }

  // These need the lock. make_room may let go of it for a while, to ask for a
  // buffer; it fails if there is no client. After it, append may add up to
  // `bytes` that are complete at `end`.
  void set_client(CUpti_BuffersCallbackRequestFunc request,
                  CUpti_BuffersCallbackCompleteFunc give);
  bool has_client() const { return request_ != nullptr; }
  bool make_room(size_t bytes, std::unique_lock<std::mutex>& held);
  void append(const void* record, size_t bytes, uint64_t end);
  // Its start and end, at `times_offset`, are filled in when it is handed back.
  void append_untimed(const void* record, size_t bytes, size_t times_offset,
                      std::shared_ptr<const Timing> timing);

  enum class Which { kFullAndComplete, kComplete, kAll };
  // When this returns, no earlier delivery is still under way.
  void hand_back(Which which);

 private:
  struct Buffer {
    uint8_t* data = nullptr;
    size_t capacity = 0;
    size_t used = 0;
    uint64_t complete_at = 0;
    std::vector<std::pair<size_t, std::shared_ptr<const Timing>>> untimed;

    uint64_t end() const;
  };

  Buffer& open_buffer();
  void close(const Buffer& buffer);
  void deliver_in_background();

  std::mutex delivery_;  // Taken before mutex_.
  std::mutex mutex_;
  CUpti_BuffersCallbackRequestFunc request_ = nullptr;
  CUpti_BuffersCallbackCompleteFunc give_ = nullptr;
  std::map<std::thread::id, Buffer> open_;
  std::vector<Buffer> full_;
  bool worker_running_ = false;
};

}  // namespace fakecuda
