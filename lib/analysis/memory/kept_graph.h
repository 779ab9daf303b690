#pragma once

#include <optional>
#include <set>

#include "lib/analysis/memory/growth.h"
#include "lib/analysis/memory/site_facts.h"

namespace gpuprof::analysis {

// Nodes of autograd graphs that pile up in host memory.
struct KeptGraph {
  std::set<const Frame*> lines;  // That made them.
  // The last of those in the loop that they all run under. Its result reaches
  // the whole graph, and so is what the program keeps.
  const Frame* last_line = nullptr;
  std::uint64_t node_bytes = 0;
};

// Of the nodes that were made in `stretch`.
std::optional<KeptGraph> kept_graph(const PoolSites& host,
                                    const Stretch& stretch);

}  // namespace gpuprof::analysis
