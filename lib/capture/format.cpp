#include "lib/capture/format.h"

#include <google/protobuf/stubs/logging.h>

#include <algorithm>
#include <utility>

#include "lib/base/bytes.h"
#include "lib/base/error.h"

namespace gpuprof::capture {
namespace {

constexpr std::string_view kZstdMagic = "\x28\xB5\x2F\xFD";

std::string little_endian(std::size_t value) {
  std::string bytes;
  for (int shift = 0; shift < 32; shift += 8) {
    bytes += static_cast<char>(value >> shift);
  }
  return bytes;
}

std::uint32_t word_at(std::string_view bytes, std::size_t offset) {
  return load<std::uint32_t>(std::as_bytes(std::span(bytes)).data() + offset);
}

}  // namespace

std::string file_header() {
  return std::string(kMagic) + little_endian(kFormatVersion);
}

std::optional<std::uint32_t> version_in_header(std::string_view bytes) {
  if (bytes.size() < kFileHeaderSize || !bytes.starts_with(kMagic)) {
    return std::nullopt;
  }
  return word_at(bytes, kMagic.size());
}

std::optional<std::size_t> encoded_size(std::string_view bytes) {
  if (bytes.size() < kChunkHeaderSize || !bytes.starts_with(kChunkTag)) {
    return std::nullopt;
  }
  const std::size_t packed = word_at(bytes, kChunkTag.size());
  if (packed > kMaxChunkBytes) return std::nullopt;
  return kChunkHeaderSize + packed;
}

bool begins_chunk(std::string_view bytes) {
  return bytes.size() >= kChunkSignatureSize && bytes.starts_with(kChunkTag) &&
         bytes.substr(kChunkHeaderSize).starts_with(kZstdMagic);
}

bool may_begin_capture(std::string_view head) {
  return kMagic.starts_with(head.substr(0, kMagic.size())) ||
         begins_chunk(head.substr(std::min(head.size(), kFileHeaderSize)));
}

std::string encode_chunk(const v1::Chunk& chunk) {
  const std::string plain = chunk.SerializeAsString();
  const Owned<ZSTD_CCtx, ZSTD_freeCCtx> context(ZSTD_createCCtx());
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, 1);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  std::string packed(ZSTD_compressBound(plain.size()), '\0');
  const std::size_t size = ZSTD_compress2(
      context.get(), packed.data(), packed.size(), plain.data(), plain.size());
  if (ZSTD_isError(size) != 0 ||
      std::max(size, plain.size()) > kMaxChunkBytes) {
    throw Error(ErrorCode::kFailed,
                "one round of samples is too large to store",
                "capture fewer processes at once");
  }
  packed.resize(size);
  return std::string(kChunkTag) + little_endian(size) + packed;
}

ChunkDecoder::ChunkDecoder() : context_(ZSTD_createDCtx()) {}

// Block by block, so that the cost does not follow the sizes that damage
// claims.
bool ChunkDecoder::decode(std::string_view encoded, v1::Chunk& chunk) {
  if (!begins_chunk(encoded)) return false;
  const std::string_view packed = encoded.substr(kChunkHeaderSize);
  ZSTD_DCtx_reset(context_.get(), ZSTD_reset_session_only);
  ZSTD_inBuffer input{.src = packed.data(), .size = 0, .pos = 0};
  ZSTD_outBuffer output{};
  std::size_t wanted = kZstdMagic.size();
  for (bool moved = true; moved && wanted != 0 && ZSTD_isError(wanted) == 0 &&
                          output.pos <= kMaxChunkBytes;) {
    input.size = std::min(input.pos + wanted, packed.size());
    output.size = output.pos + ZSTD_DStreamOutSize();
    if (plain_.size() < output.size) plain_.resize(output.size);
    output.dst = plain_.data();
    const std::size_t before = input.pos + output.pos;
    wanted = ZSTD_decompressStream(context_.get(), &output, &input);
    moved = input.pos + output.pos != before;
  }
  const google::protobuf::LogSilencer quiet;
  if (wanted == 0 && input.pos == packed.size() &&
      output.pos <= kMaxChunkBytes &&
      chunk.ParseFromArray(plain_.data(), static_cast<int>(output.pos))) {
    return true;
  }
  wasted_bytes_ += input.size + output.pos;
  return false;
}

std::optional<v1::Chunk> decode_chunk(std::string_view encoded) {
  v1::Chunk chunk;
  if (!ChunkDecoder().decode(encoded, chunk)) return std::nullopt;
  return chunk;
}

void ChunkSplitter::append(std::string_view bytes) {
  buffer_.erase(0, std::exchange(consumed_, 0));
  buffer_ += bytes;
}

std::optional<std::string_view> ChunkSplitter::next() {
  std::string_view rest = std::string_view(buffer_).substr(consumed_);
  while (version_in_header(rest) == kFormatVersion) {
    has_seen_header_ = true;
    consumed_ += kFileHeaderSize;
    rest.remove_prefix(kFileHeaderSize);
  }
  // No chunk is shorter than a file header, so this holds none back.
  if (rest.size() < kFileHeaderSize) return std::nullopt;
  const std::optional<std::size_t> size = encoded_size(rest);
  if (!size || !has_seen_header_) {
    throw Error(ErrorCode::kFailed,
                "what it sent is no capture that this gpuprof can read",
                "use the same version everywhere");
  }
  if (rest.size() < *size) return std::nullopt;
  consumed_ += *size;
  return rest.substr(0, *size);
}

}  // namespace gpuprof::capture
