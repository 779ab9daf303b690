// The messages of proto/agent.proto. The Protobuf library cannot live in a
// target, which may have another version of it.
#pragma once

#include <optional>

#include "agent/data/batch.h"

namespace gpuprof::agent {

std::optional<Request> decode_request(std::string_view bytes);

// Appends to `bytes`.
void encode_batch(const Batch& batch, std::string& bytes);

}  // namespace gpuprof::agent
