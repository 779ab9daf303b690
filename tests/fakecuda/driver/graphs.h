// Graphs and their nodes. As with NVIDIA's, nothing here is thread-safe, except
// that a stream capture adds nodes under the streams' lock.
#pragma once

#include <cuda.h>

#include <memory>
#include <vector>

#include "tests/fakecuda/driver/tracing.h"

struct CUgraph_st {
  CUgraph_st();
  CUgraph_st(const CUgraph_st&) = delete;
  CUgraph_st& operator=(const CUgraph_st&) = delete;
  ~CUgraph_st();

  // The caller announces it, once it holds no lock.
  CUgraphNode add(const fakecuda::Work& work);

  uint32_t id;
  bool invalidated = false;
  std::vector<std::unique_ptr<CUgraphNode_st>> nodes;  // In order of creation.
};

struct CUgraphNode_st : fakecuda::GraphNode {
  fakecuda::Work work;
  std::unique_ptr<CUgraph_st> child;  // If set, instead of the work.
};

struct CUgraphExec_st : CUgraph_st {};

namespace fakecuda {

void announce(NodeEvent event, const GraphNode& node,
              const GraphNode* original = nullptr);

// Copies the nodes into an empty graph.
void clone_nodes(const CUgraph_st& from, CUgraph_st& to);
CUgraphExec instantiate(const CUgraph_st& graph);
CUresult update(CUgraphExec_st& executable, const CUgraph_st& graph);

// What a launch of it does, with the ids that its records get.
std::vector<Work> work_of(const CUgraphExec_st& executable);

}  // namespace fakecuda
