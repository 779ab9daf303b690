#pragma once

#include <string_view>

#include "lib/capture/chunk_builder.h"

namespace gpuprof::recording {

// Adds the snapshot that an agent sent as JSON to the current chunk. Throws
// Error, with only the cause, if it holds none.
void record_snapshot(std::string_view json, std::uint32_t process,
                     capture::ChunkBuilder& builder);

}  // namespace gpuprof::recording
