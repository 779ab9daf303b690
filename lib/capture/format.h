// The envelope of a capture file. See docs/capture-format.md.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "proto/capture.pb.h"

namespace gpuprof::capture {

inline constexpr std::string_view kMagic = "\x89GPUPROF";
inline constexpr std::uint32_t kFormatVersion = 1;
inline constexpr std::string_view kChunkTag = "CHNK";
inline constexpr std::uint32_t kMaxChunkBytes = 64 << 20;  // Packed or not.

std::string file_header();

// A chunk as it goes into a file.
std::string encode_chunk(const v1::Chunk& chunk);

}  // namespace gpuprof::capture
