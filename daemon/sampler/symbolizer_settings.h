#pragma once

#include <string>
#include <vector>

namespace gpuprof::sampler {

struct SymbolizerSettings {
  // Unwind and read symbols in a worker process without privileges.
  bool isolated = false;
  std::string user = "nobody";  // The worker's, where we run as root.
  std::vector<std::string> debuginfod_urls = {};
};

}  // namespace gpuprof::sampler
