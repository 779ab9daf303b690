// The framing of a capture file: its header, and the header and compression of
// each chunk. See docs/capture-format.md.
#pragma once

#include <zstd.h>

#include <cstdint>
#include <optional>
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

// The format version, if `bytes` begins with a whole file header.
std::optional<std::uint32_t> version_in_header(std::string_view bytes);

// The size of the chunk that `bytes` begins with, including its header. Nothing
// if no whole chunk header is there, or it claims more than the format allows.
std::optional<std::size_t> encoded_size(std::string_view bytes);

bool begins_chunk(std::string_view bytes);

// True also if the file's header is cut short, or is damaged and a chunk
// follows it.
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

// One chunk, whose ids are not checked against any before it.
std::optional<v1::Chunk> decode_chunk(std::string_view encoded);

// Finds the whole chunks in a capture whose bytes arrive in pieces of any size.
// It does not look inside them, and does not search on after damage.
class ChunkSplitter {
 public:
  // Invalidates what next() has returned.
  void append(std::string_view bytes);

  // The next chunk with its header, or nothing until more bytes come. Passes
  // over file headers. Throws Error for what is no capture of this version.
  std::optional<std::string_view> next();

  bool has_seen_header() const { return has_seen_header_; }

 private:
  std::string buffer_;
  std::size_t consumed_ = 0;
  bool has_seen_header_ = false;
};

}  // namespace gpuprof::capture
