#include "tests/fakecuda/driver/graphs.h"

#include <algorithm>

#include "tests/fakecuda/common.h"

namespace fakecuda {
namespace {

std::atomic<uint32_t> last_graph_id = 0;

uint64_t node_id(uint32_t graph, uint32_t number) {
  return uint64_t{graph} << 32 | number;
}

// What a node's id has in its lower half.
uint32_t number_of(size_t place, bool is_executable) {
  static const bool swapped = has_fault("node_numbers");
  static const bool renumbered = has_fault("executable_numbers");
  return place ^ (swapped || (is_executable && renumbered) ? 1 : 0);
}

void copy_nodes(const CUgraph_st& from, CUgraph_st& to, bool is_executable) {
  for (const auto& original : from.nodes) {
    const size_t place = to.nodes.size();
    CUgraphNode node = to.add(original->work);
    node->id = node_id(to.id, number_of(place, is_executable));
    node->work.source_node = original->id;
    node->type = original->type;
    if (original->child) {
      node->child = std::make_unique<CUgraph_st>();
      clone_nodes(*original->child, *node->child);
    }
    announce(NodeEvent::kCreated, *node);
    announce(NodeEvent::kCloned, *node, original.get());
  }
}

// The nodes of child graphs get new numbers, which no callback announces.
void flatten(const CUgraph_st& graph, const CUgraphExec_st& executable,
             uint32_t& next_number, std::vector<Work>& all) {
  for (const auto& node : graph.nodes) {
    if (node->child) {
      flatten(*node->child, executable, next_number, all);
      continue;
    }
    Work& work = all.emplace_back(node->work);
    work.graph = executable.id;
    work.node = &graph == &executable ? node->id
                                      : node_id(executable.id, next_number++);
  }
}

}  // namespace

void announce(NodeEvent event, const GraphNode& node,
              const GraphNode* original) {
  if (Tracer* listener = tracer()) listener->on_node(event, node, original);
}

void clone_nodes(const CUgraph_st& from, CUgraph_st& to) {
  copy_nodes(from, to, false);
}

CUgraphExec instantiate(const CUgraph_st& graph) {
  auto* executable = new CUgraphExec_st;
  copy_nodes(graph, *executable, true);
  return executable;
}

CUresult update(CUgraphExec_st& executable, const CUgraph_st& graph) {
  if (!std::ranges::equal(executable.nodes, graph.nodes,
                          [](const auto& old, const auto& node) {
                            return old->type == node->type && !node->child;
                          })) {
    return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
  }
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    executable.nodes[i]->work = graph.nodes[i]->work;
    executable.nodes[i]->work.source_node = graph.nodes[i]->id;
  }
  return CUDA_SUCCESS;
}

std::vector<Work> work_of(const CUgraphExec_st& executable) {
  std::vector<Work> all;
  all.reserve(executable.nodes.size());
  auto next_number = static_cast<uint32_t>(executable.nodes.size() + 1);
  flatten(executable, executable, next_number, all);
  for (size_t i = 1; i + 1 < all.size(); ++i) {
    if (all[i].kind == Work::Kind::kMemset &&
        all[i - 1].kind == Work::Kind::kKernel &&
        all[i + 1].kind == Work::Kind::kKernel) {
      all[i].name = "memset32";
    }
  }
  return all;
}

bool graphs_used() { return last_graph_id > 0; }

}  // namespace fakecuda

CUgraph_st::CUgraph_st() : id(++fakecuda::last_graph_id) {}

CUgraph_st::~CUgraph_st() {
  for (const auto& node : nodes) {
    fakecuda::announce(fakecuda::NodeEvent::kDestroying, *node);
  }
}

CUgraphNode CUgraph_st::add(const fakecuda::Work& work) {
  using Kind = fakecuda::Work::Kind;
  auto node = std::make_unique<CUgraphNode_st>();
  node->id = fakecuda::node_id(id, fakecuda::number_of(nodes.size(), false));
  node->type = work.kind == Kind::kKernel ? CU_GRAPH_NODE_TYPE_KERNEL
               : work.kind == Kind::kCopy ? CU_GRAPH_NODE_TYPE_MEMCPY
                                          : CU_GRAPH_NODE_TYPE_MEMSET;
  node->work = work;
  node->work.gate = nullptr;
  return nodes.emplace_back(std::move(node)).get();
}
