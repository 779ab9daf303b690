#pragma once

#include <istream>
#include <string>
#include <unordered_map>
#include <vector>

#include "lib/capture/format.h"

namespace gpuprof::capture {

// Streams the chunks of a capture. The bytes are untrusted: each chunk that
// comes out is whole, follows its predecessor, and has every index in range.
class Reader {
 public:
  // Throws Error if the stream is empty, no capture, or of a later release.
  Reader(std::istream& input, std::string name);

  // Returns false at the end.
  [[nodiscard]] bool next(v1::Chunk& chunk);

  // What was cut off or damaged. Complete once next() has returned false.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  struct Producer {
    bool in_step = false;  // Its tables are known.
    bool ended = false;
    std::uint64_t next_sequence = 0;
    std::uint64_t strings = 0;
    std::uint64_t frames = 0;
    std::uint64_t stacks = 0;
  };

  std::string_view peek(std::size_t size);
  void consume(std::size_t size);
  bool read_header();
  bool read_chunk(v1::Chunk& chunk);
  void skip_damage();
  bool admit(const v1::Chunk& chunk);
  void finish();

  std::istream& input_;
  std::string name_;
  std::string buffer_;
  std::size_t consumed_ = 0;    // Of the buffer.
  std::uint64_t position_ = 0;  // In the stream.
  ChunkDecoder decoder_;
  std::unordered_map<std::uint64_t, Producer> producers_;
  std::uint64_t chunks_ = 0;
  std::uint64_t skipped_chunks_ = 0;
  std::uint64_t skipped_bytes_ = 0;
  std::uint64_t bytes_since_whole_ = 0;
  std::vector<std::string> warnings_;
};

}  // namespace gpuprof::capture
