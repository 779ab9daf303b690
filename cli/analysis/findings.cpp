#include "cli/analysis/findings.h"

namespace gpuprof::analysis {

std::vector<Finding> findings_of(const View& view) {
  return memory_findings(view);
}

}  // namespace gpuprof::analysis
