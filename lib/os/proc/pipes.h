// The anonymous pipes that a process has open. None is ever opened from here.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "lib/os/proc/process.h"

namespace gpuprof::os {

using PipeId = std::uint64_t;  // Its inode.

// Empty if the descriptor is of anything else, such as a socket or a FIFO.
std::optional<PipeId> pipe_at(const Process& process, int fd);

struct PipeEnd {
  PipeId pipe = 0;
  bool reads = false;
  bool writes = false;
};

// The ends that it has of the `wanted` pipes. No value if its descriptors may
// not be listed, or are too many.
std::optional<std::vector<PipeEnd>> pipe_ends(const Process& process,
                                              const std::set<PipeId>& wanted);

}  // namespace gpuprof::os
