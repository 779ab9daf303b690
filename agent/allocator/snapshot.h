#pragma once

#include <functional>
#include <optional>

#include "agent/data/snapshot.h"
#include "lib/os/clock.h"

namespace gpuprof::agent::allocator {

// For the agent's thread. PyTorch's own snapshot call needs the GIL, so it runs
// on a thread that can be left waiting, "gpuprof-gil". Empty if the GIL does
// not come within `timeout`. `pump` is called meanwhile, and returns false to
// give up sooner.
std::optional<Snapshot> take_snapshot(Nanos timeout,
                                      const std::function<bool()>& pump);

// In a forked child.
void abandon_snapshot();

}  // namespace gpuprof::agent::allocator
