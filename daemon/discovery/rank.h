// Which rank of its job a process is. docs/ranks.md gives the order of sources.
#pragma once

#include "daemon/discovery/labels.h"

namespace gpuprof::discovery {

std::optional<int> rank_in(const Environment& environment);

// Also by what the interpreter holds. `environment` is the current one.
std::optional<int> rank_of(const os::Process& process,
                           const Environment& environment,
                           const cpython::Objects& objects,
                           Address interpreter);

}  // namespace gpuprof::discovery
