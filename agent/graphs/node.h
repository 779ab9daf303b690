#pragma once

#include <cstdint>

namespace gpuprof::agent::graphs {

// The driver numbers graphs and executable graphs from one counter, and never
// reuses a number. A node's id is its graph's, and then its own number there.
using GraphId = std::uint32_t;
using GraphNodeId = std::uint64_t;

constexpr GraphId graph_of(GraphNodeId node) { return node >> 32; }
constexpr std::uint32_t number_of(GraphNodeId node) { return node; }
constexpr GraphNodeId node_in(GraphId graph, std::uint32_t number) {
  return GraphNodeId{graph} << 32 | number;
}

// The values of CUgraphNodeType. Nodes of other types leave no record of work.
enum class NodeType : int { kKernel = 0, kCopy = 1, kMemset = 2 };

// What a record of work says about the node that did it.
struct ReplayedNode {
  GraphNodeId id = 0;
  // What it was instantiated or last updated from. Zero if CUPTI does not say.
  GraphNodeId source = 0;
};

}  // namespace gpuprof::agent::graphs
