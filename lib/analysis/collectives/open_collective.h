// Compares the ranks' flight recorders. docs/collectives.md gives the rules.
#pragma once

#include <map>
#include <optional>

#include "lib/analysis/evidence/blame.h"
#include "lib/analysis/findings/collective_details.h"

namespace gpuprof::analysis {

struct HistoryOwner {
  std::size_t process = 0;
  bool is_waiting = false;  // By its stack, for other ranks or for its GPU.
};

// The one that explains most, among those of one job. `ranks` are by number.
std::optional<OpenCollective> find_open_collective(
    const Evidence& evidence, const std::map<int, HistoryOwner>& ranks);

}  // namespace gpuprof::analysis
