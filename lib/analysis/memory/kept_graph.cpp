#include "lib/analysis/memory/kept_graph.h"

#include <algorithm>
#include <vector>

namespace gpuprof::analysis {
namespace {

using Path = std::vector<const Frame*>;  // Innermost first.

// Goes inwards for as long as all paths are at one line.
const Frame* last_line_of_loop(const std::set<Path>& paths) {
  const Frame* last = nullptr;
  for (std::size_t depth = 1;; ++depth) {
    std::set<const Frame*> lines;
    for (const Path& path : paths) {
      if (path.size() < depth || path[path.size() - depth] == nullptr) continue;
      lines.insert(path[path.size() - depth]);
    }
    const auto ends_here = [depth](const Path& path) {
      return path.size() <= depth;
    };
    if (lines.empty()) return last;
    last = *std::ranges::max_element(lines, {}, &Frame::line);
    if (lines.size() > 1 || std::ranges::any_of(paths, ends_here)) return last;
  }
}

}  // namespace

std::optional<KeptGraph> kept_graph(const PoolSites& host,
                                    const Stretch& stretch) {
  // Leave out the last quarter, which has the graph of the step in progress.
  const Stretch early{stretch.start, stretch.end - stretch.length() / 4};
  KeptGraph graph;
  std::vector<Nanos> births;
  std::set<Path> paths;
  for (const Survivor& block : host.pool->survivors) {
    if (!block.is_graph_node || !early.holds(block.born)) continue;
    const SiteFacts& site = host.sites[block.site];
    births.push_back(block.born);
    graph.node_bytes += block.size;
    graph.lines.insert(site.line());
    paths.insert(site.path);
  }
  if (births.size() < kMinLeakedBlocks || early.quarters_with(births) < 3) {
    return std::nullopt;
  }
  graph.last_line = last_line_of_loop(paths);
  return graph;
}

}  // namespace gpuprof::analysis
