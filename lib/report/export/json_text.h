// Values as JSON spells them, for the writers that stream it.
#pragma once

#include <string>
#include <string_view>

#include "lib/os/clock.h"

namespace gpuprof::report {

// In quotes, and in printable ASCII whatever the bytes.
std::string json_string(std::string_view text);

// Exact: with three decimals unless they are all zero.
std::string json_microseconds(Nanos time);

}  // namespace gpuprof::report
