#pragma once

#include "lib/profile/profile.h"

namespace gpuprof::profile {

// Adds up captures, and PyTorch's traces and memory snapshots. Throws Error for
// any other file.
Profile open_files(const std::vector<std::string>& paths,
                   const LoadOptions& options);

}  // namespace gpuprof::profile
