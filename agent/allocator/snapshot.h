#pragma once

#include <functional>
#include <optional>
#include <string>

#include "lib/os/clock.h"

namespace gpuprof::agent::allocator {

// The JSON that proto/agent.proto describes, by PyTorch's own snapshot call.
// That needs the GIL, so it runs on a thread that can be left waiting. Empty if
// the GIL does not come within `patience`; `pass_time` returns false to give up
// sooner.
std::optional<std::string> take_snapshot(
    Nanos patience, const std::function<bool()>& pass_time);

// In a forked child.
void abandon_snapshot();

}  // namespace gpuprof::agent::allocator
