#pragma once

#include "cli/analysis/profile.h"

namespace gpuprof::cli {

// Adds up captures and PyTorch traces. Throws Error for any other file.
analysis::Profile open_files(const std::vector<std::string>& paths,
                             const analysis::LoadOptions& options);

}  // namespace gpuprof::cli
