#pragma once

#include <future>
#include <string>

#include "cli/import/json_stream.h"

namespace gpuprof::cli::traces {

// The elements of an array whose opening bracket has been read. Unpacking and
// cutting take as long as parsing, so they run a batch ahead on another thread,
// which owns the stream until the end or the destructor.
class Elements {
 public:
  // `depth` brackets are open, with the array's own.
  Elements(JsonStream& stream, int depth, bool reads_ahead);
  Elements(const Elements&) = delete;
  Elements& operator=(const Elements&) = delete;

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
  };

  void begin_batch();
  void fill(Batch& batch);

  JsonStream& stream_;
  int depth_;
  std::launch policy_;
  Batch current_;
  std::size_t taken_ = 0;
  Batch coming_;
  std::future<void> filling_;  // Last, since its destructor waits.
};

}  // namespace gpuprof::cli::traces
