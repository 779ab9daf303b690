// What is wrong with a job, from the evidence in its capture.
#pragma once

#include <string>
#include <vector>

#include "cli/analysis/view.h"

namespace gpuprof::analysis {

struct Finding {
  std::string kind;
  std::string file;  // Of the user's own code, where the stack has any.
  int line = 0;
  const Process* process = nullptr;
  std::string text;
  std::uint64_t bytes = 0;
  Nanos lost = 0;  // The time that it cost, where that is what it costs.
};

// Most important first.
std::vector<Finding> findings_of(const View& view);

std::vector<Finding> memory_findings(const View& view);

}  // namespace gpuprof::analysis
