#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <thread>

#include "lib/profile/traces/json/json_stream.h"

namespace gpuprof::profile::traces {

// The elements of an array whose opening bracket has been read. Unpacking and
// cutting take as long as parsing, so they run ahead on another thread, which
// owns the stream until the end or the destructor.
class Elements {
 public:
  // `depth` brackets are open, with the array's own.
  Elements(JsonStream& stream, int depth, bool reads_ahead);

  // As JsonStream::value(), and nothing at the end of the array.
  std::optional<std::string_view> next();

  // At the end: whether that was the closing bracket.
  bool is_closed() const { return current_.is_closed; }

 private:
  struct Batch {
    std::string text;               // Each element is followed by a comma.
    std::vector<std::size_t> ends;  // The places of those.
    bool is_last = false;
    bool is_closed = false;
    std::exception_ptr failure;
  };

  // Static, so that the two threads share no cache line.
  static Batch read_batch(JsonStream& stream, int depth);
  void read_ahead(const std::stop_token& stop);
  Batch take_batch();

  JsonStream& stream_;
  int depth_;
  Batch current_;
  std::size_t taken_ = 0;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Batch> ready_;
  std::size_t ready_bytes_ = 0;
  std::jthread reader_;  // Last, since its destructor waits.
};

}  // namespace gpuprof::profile::traces
