#pragma once

#include <string>
#include <vector>

namespace gpuprof::symbols {

struct SymbolizerSettings {
  // Unwind and read symbols in a worker process without privileges.
  bool isolated = false;
  std::string user = "nobody";  // The worker's, where we run as root.
  std::vector<std::string> debuginfod_urls = {};
  // A directory that keeps downloads. If empty, each capture downloads anew.
  std::string debuginfod_cache = {};
};

}  // namespace gpuprof::symbols
