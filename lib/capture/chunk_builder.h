#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "lib/base/bytes.h"
#include "lib/capture/samples.h"
#include "lib/os/clock.h"
#include "proto/capture.pb.h"

namespace gpuprof::capture {

using StringId = std::uint32_t;
using FrameId = std::uint32_t;
using StackId = std::uint32_t;
inline constexpr StackId kEmptyStack = 0;

// Builds one producer's chunks, and interns what they refer to.
class ChunkBuilder {
 public:
  ChunkBuilder(v1::CaptureInfo info, Nanos start);
  ChunkBuilder(const ChunkBuilder&) = delete;
  ChunkBuilder& operator=(const ChunkBuilder&) = delete;

  StringId string(std::string_view text);
  FrameId frame(const v1::Frame& frame);
  FrameId marker(std::string_view name);
  StackId stack(StackId caller, FrameId frame);

  v1::Chunk& chunk() { return chunk_; }
  // Of the current chunk.
  SampleWriter& samples();

  // Roughly how much memory the tables take, and the current chunk's share.
  std::size_t table_bytes() const { return table_bytes_; }
  std::size_t new_table_bytes() const {
    return table_bytes_ - table_bytes_at_begin_;
  }

  // Both end the current chunk at `end`, and begin the next one there. The
  // first returns it as it goes into a file.
  std::string finish(Nanos end);
  v1::Chunk finish_unencoded(Nanos end);

  // Empties the tables, which invalidates every id. Call it only at the
  // beginning of a chunk.
  void reset();

 private:
  void stamp(Nanos end);
  void begin_next(std::uint64_t producer, std::uint64_t sequence, Nanos begin);

  v1::CaptureInfo info_;
  v1::Chunk chunk_;
  std::optional<SampleWriter> samples_;
  std::unordered_map<std::string, StringId> strings_;
  std::unordered_map<std::string, FrameId> frames_;
  std::unordered_map<std::uint64_t, StackId> stacks_;
  // By caller, the last that was asked for. Most stacks retrace an earlier one.
  std::vector<std::pair<FrameId, StackId>> last_callees_;
  std::size_t table_bytes_ = 0;
  std::size_t table_bytes_at_begin_ = 0;
};

// A chunk without contents that a reader accepts in the place of `original`.
v1::Chunk empty_chunk_in_place_of(const v1::Chunk& original);

}  // namespace gpuprof::capture
