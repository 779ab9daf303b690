#pragma once

#include <string>
#include <string_view>

#include "lib/profile/memory.h"

namespace gpuprof::report {

// "optimizer state" for the marker "[optimizer state]".
std::string_view owner_text(std::string_view marker);

// "parameters 1.0 GiB, gradients 1.0 GiB; 8.1 MiB more from before the window".
// Empty if the pool has no owners.
std::string owners_text(const profile::MemoryPool& pool);

}  // namespace gpuprof::report
