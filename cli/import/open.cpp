#include "cli/import/open.h"

namespace gpuprof::cli {

analysis::Profile open_files(const std::vector<std::string>& paths,
                             const analysis::LoadOptions& options) {
  return analysis::load_profile(paths, options);
}

}  // namespace gpuprof::cli
