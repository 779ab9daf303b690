// The envelope of a capture file. See docs/capture-format.md.
#pragma once

#include <zstd.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "lib/base/owned.h"
#include "proto/capture.pb.h"

namespace gpuprof::capture {

inline constexpr std::string_view kMagic = "\x89GPUPROF";
inline constexpr std::uint32_t kFormatVersion = 1;
inline constexpr std::string_view kChunkTag = "CHNK";
inline constexpr std::uint32_t kMaxChunkBytes = 64 << 20;  // Packed or not.

inline constexpr std::size_t kFileHeaderSize =
    kMagic.size() + sizeof(std::uint32_t);
inline constexpr std::size_t kChunkHeaderSize =
    kChunkTag.size() + sizeof(std::uint32_t);
// How many bytes begins_chunk() needs, with the magic number of zstd.
inline constexpr std::size_t kChunkSignatureSize = kChunkHeaderSize + 4;

std::string file_header();

bool begins_chunk(std::string_view bytes);

// Also if the file's header is cut short, or is damaged and a chunk follows it.
bool may_begin_capture(std::string_view head);

// A chunk as it goes into a file.
std::string encode_chunk(const v1::Chunk& chunk);

// The reverse, for bytes that are untrusted.
class ChunkDecoder {
 public:
  ChunkDecoder();

  // `encoded` is one chunk, with its header.
  [[nodiscard]] bool decode(std::string_view encoded, v1::Chunk& chunk);

  // The bytes that failed calls have read and written, which is their cost.
  std::uint64_t wasted_bytes() const { return wasted_bytes_; }

 private:
  Owned<ZSTD_DCtx, ZSTD_freeDCtx> context_;
  std::string plain_;
  std::uint64_t wasted_bytes_ = 0;
};

}  // namespace gpuprof::capture
