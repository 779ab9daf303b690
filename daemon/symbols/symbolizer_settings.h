#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

namespace gpuprof::symbols {

class SymbolCache;

struct SymbolizerSettings {
  // Unwind and read symbols in a worker process without privileges.
  bool isolated = false;
  std::string user = "nobody";  // The worker's, where we run as root.
  std::vector<std::string> debuginfod_urls = {};
  // A directory that keeps downloads. If empty, each capture downloads anew.
  std::string debuginfod_cache = {};
  // Keeps a worker's answers for the later captures of `caller`. May be null.
  std::shared_ptr<SymbolCache> cache = {};
  uid_t caller = 0;
};

}  // namespace gpuprof::symbols
