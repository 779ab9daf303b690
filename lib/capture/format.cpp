#include "lib/capture/format.h"

#include <zstd.h>

#include <memory>

#include "lib/base/error.h"

namespace gpuprof::capture {
namespace {

std::string little_endian(std::size_t value) {
  std::string bytes;
  for (int shift = 0; shift < 32; shift += 8) {
    bytes += static_cast<char>(value >> shift);
  }
  return bytes;
}

}  // namespace

std::string file_header() {
  return std::string(kMagic) + little_endian(kFormatVersion);
}

std::string encode_chunk(const v1::Chunk& chunk) {
  const std::string plain = chunk.SerializeAsString();
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(
      ZSTD_createCCtx(), ZSTD_freeCCtx);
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

}  // namespace gpuprof::capture
