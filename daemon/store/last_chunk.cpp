#include "daemon/store/last_chunk.h"

#include "daemon/notices/notice.h"
#include "lib/capture/chunk_builder.h"
#include "lib/capture/format.h"

namespace gpuprof::store {

std::string closing_chunk(std::string_view encoded, const Error& reason) {
  const auto replaced = capture::decode_chunk(encoded);
  if (!replaced) return {};
  v1::Chunk chunk = capture::empty_chunk_in_place_of(*replaced);
  *chunk.add_notices() = notices::to_message(notices::QuotaReached{reason});
  chunk.mutable_end()->set_reason(v1::End::STOPPED);
  return capture::encode_chunk(chunk);
}

std::optional<std::string> failure_in(std::string_view encoded) {
  const auto chunk = capture::decode_chunk(encoded);
  if (!chunk || chunk->end().reason() != v1::End::FAILED) return std::nullopt;
  return chunk->notices().empty() ? "sampling failed"
                                  : chunk->notices().rbegin()->text();
}

}  // namespace gpuprof::store
