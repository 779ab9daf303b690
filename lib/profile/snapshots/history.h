#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "lib/profile/snapshots/snapshot.h"

namespace gpuprof::profile::snapshots {

// The allocator's state before a device's first entry.
struct Beginning {
  std::uint64_t allocated = 0;
  std::uint64_t reserved = 0;
  // Those that are still there at the end, and whose stacks are known.
  std::vector<OldBlock> blocks = {};
};

// Makes the history lead exactly to the segments, and tells where it begins.
// Afterwards its sizes are those of blocks, and every free is a kRequestFree.
// Gives nothing if it lacks too much for that, as with `skip_actions`.
std::optional<Beginning> reconcile(Device& device);

}  // namespace gpuprof::profile::snapshots
