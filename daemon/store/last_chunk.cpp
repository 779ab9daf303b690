#include "daemon/store/last_chunk.h"

#include "daemon/notices/notice.h"
#include "lib/capture/format.h"

namespace gpuprof::store {
namespace {

// capture::Reader cannot do this: it takes a chunk only after those before it.
std::optional<v1::Chunk> decode(std::string_view encoded) {
  v1::Chunk chunk;
  if (!capture::ChunkDecoder().decode(encoded, chunk)) return std::nullopt;
  return chunk;
}

}  // namespace

std::string closing_chunk(std::string_view encoded, const Error& reason) {
  const auto replaced = decode(encoded);
  if (!replaced) return {};
  v1::Chunk chunk;
  chunk.set_producer(replaced->producer());
  chunk.set_sequence(replaced->sequence());
  chunk.set_begin_ns(replaced->begin_ns());
  chunk.set_end_ns(replaced->begin_ns());
  *chunk.mutable_clock() = replaced->clock();
  if (replaced->sequence() == 0) {
    chunk.set_reset(true);
    *chunk.mutable_info() = replaced->info();
  }
  *chunk.add_notices() = notices::to_message(notices::QuotaReached{reason});
  chunk.mutable_end()->set_reason(v1::End::STOPPED);
  return capture::encode_chunk(chunk);
}

std::optional<std::string> failure_in(std::string_view encoded) {
  const auto chunk = decode(encoded);
  if (!chunk || chunk->end().reason() != v1::End::FAILED) return std::nullopt;
  return chunk->notices().empty() ? "sampling failed"
                                  : chunk->notices().rbegin()->text();
}

}  // namespace gpuprof::store
