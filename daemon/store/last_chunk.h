// How a capture ends. Both take one chunk, as the recorder encoded it.
#pragma once

#include <optional>
#include <string>

#include "lib/base/error.h"

namespace gpuprof::store {

// A small chunk to write in place of `encoded`, which ends the capture there
// and says why. Empty if `encoded` is no chunk.
std::string closing_chunk(std::string_view encoded, const Error& reason);

// Why sampling failed, if `encoded` says that it did.
std::optional<std::string> failure_in(std::string_view encoded);

}  // namespace gpuprof::store
