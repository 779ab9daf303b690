#pragma once

#include "lib/profile/profile.h"

namespace gpuprof::profile {

// Adds up captures and PyTorch traces. Throws Error for any other file.
Profile open_files(const std::vector<std::string>& paths,
                   const LoadOptions& options);

}  // namespace gpuprof::profile
