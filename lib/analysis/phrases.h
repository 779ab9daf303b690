// Pieces of the sentences that findings are made of.
#pragma once

#include <string>

#include "lib/analysis/model.h"
#include "lib/os/clock.h"

namespace gpuprof::analysis {

// What to do about a finding that was withheld for dropped events.
inline constexpr const char* kFewerDrops =
    "capture fewer processes at once, or without --native-events";

// "augment (data.py:31)", or an operator's name.
std::string place_text(const Frame& place);

// "33%".
std::string share_text(Nanos part, Nanos whole);

// "5.0 s", "41 ms", "3.2 µs".
std::string time_text(Nanos time);

}  // namespace gpuprof::analysis
