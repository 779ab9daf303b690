// What a JSON parser does not do for the text of a trace.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/os/clock.h"

namespace gpuprof::profile::traces {

// A number of microseconds, exactly: as a double, a time since 1970 would lose
// its fraction. Empty if it is no number, or beyond profile::kLatestTime.
std::optional<Nanos> parse_microseconds(std::string_view number);

// The same JSON, made valid. Kineto copies names as they are, with invalid
// UTF-8, control characters and lone backslashes, and writes decimal commas
// under a locale that has them.
std::string mended(std::string_view json);

}  // namespace gpuprof::profile::traces
