#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "lib/base/bytes.h"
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

  StringId string(std::string_view text);
  FrameId frame(const v1::Frame& frame);
  FrameId marker(std::string_view name);
  StackId stack(StackId caller, FrameId frame);

  v1::Chunk& chunk() { return chunk_; }

  // Roughly how much memory the tables take, and the current chunk's share.
  std::size_t table_bytes() const { return table_bytes_; }
  std::size_t new_table_bytes() const {
    return table_bytes_ - table_bytes_at_begin_;
  }

  // Returns the chunk encoded, and begins the next one at `end`.
  std::string finish(Nanos end);

  // Voids every id. Call it only at the beginning of a chunk.
  void reset();

 private:
  v1::CaptureInfo info_;
  v1::Chunk chunk_;
  std::unordered_map<std::string, StringId> strings_;
  std::unordered_map<std::string, FrameId> frames_;
  std::unordered_map<std::uint64_t, StackId> stacks_;
  std::size_t table_bytes_ = 0;
  std::size_t table_bytes_at_begin_ = 0;
};

}  // namespace gpuprof::capture
