#pragma once

#include <istream>
#include <string>
#include <unordered_map>
#include <vector>

#include "lib/capture/format.h"

namespace gpuprof::capture {

// Decides which decoded chunks can be used: those that follow their
// predecessors, and have every id in range.
class ChunkChecker {
 public:
  // Also repairs what earlier releases wrote wrongly.
  [[nodiscard]] bool admit(v1::Chunk& chunk);

  std::uint64_t admitted() const { return admitted_; }
  // Those that were refused, and those that never came.
  std::uint64_t left_out() const { return left_out_; }
  // Whether there was a producer, and each has sent its last chunk.
  bool all_ended() const;

 private:
  struct Producer {
    bool tables_known = false;
    bool ended = false;
    std::uint64_t next_sequence = 0;
    // The last id of each table.
    std::uint64_t strings = 0;
    std::uint64_t frames = 0;
    std::uint64_t stacks = 0;
  };

  std::unordered_map<std::uint64_t, Producer> producers_;
  std::uint64_t admitted_ = 0;
  std::uint64_t left_out_ = 0;
};

// Reads a capture that is still being written, as its bytes arrive. Each chunk
// that comes out has passed a ChunkChecker.
class LiveReader {
 public:
  void append(std::string_view bytes) { splitter_.append(bytes); }

  // Returns false until more bytes come. Throws Error for what is no capture.
  [[nodiscard]] bool next(v1::Chunk& chunk);

 private:
  ChunkSplitter splitter_;
  ChunkDecoder decoder_;
  ChunkChecker checker_;
};

// Reads a capture file, which may be damaged anywhere. Each chunk that comes
// out has passed a ChunkChecker.
class Reader {
 public:
  // Throws Error if the stream is empty, no capture, or of a later release.
  Reader(std::istream& input, std::string name);

  // Returns false at the end.
  [[nodiscard]] bool next(v1::Chunk& chunk);

  // What was cut off or damaged. Complete once next() has returned false.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  std::string_view peek(std::size_t size);
  void consume(std::size_t size);
  bool read_header();
  bool read_chunk(v1::Chunk& chunk);
  void skip_damage();
  void word_warnings();

  std::istream& input_;
  std::string name_;
  std::string buffer_;
  std::size_t consumed_ = 0;    // Of the buffer.
  std::uint64_t position_ = 0;  // In the stream.
  ChunkDecoder decoder_;
  ChunkChecker checker_;
  std::uint64_t skipped_bytes_ = 0;
  // Skipped since the last whole chunk. At the end, they mean a cut.
  std::uint64_t trailing_bytes_ = 0;
  std::vector<std::string> warnings_;
};

}  // namespace gpuprof::capture
