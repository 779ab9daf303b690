// The little of the driver that tells of graphs, which has ids from CUDA 13.1.
// agent/cupti/abi_check.cpp holds it against NVIDIA's headers.
#pragma once

#include <array>
#include <cstddef>
#include <optional>

#include "agent/graphs/node.h"

namespace gpuprof::agent::graph_hooks {

using Handle = void*;  // Of a stream, a graph, a node or a kernel.

inline constexpr int kCaptureIsActive = 1;

// As CUDA_KERNEL_NODE_PARAMS_v2. One of the two handles is set.
struct KernelParameters {
  Handle function;
  std::array<std::byte, 48> launch;
  Handle kernel;
  Handle context;
};

// Each returns zero on success.
struct Driver {
  int (*get_capture)(Handle stream, int* status, std::uint64_t* id,
                     Handle* graph, const Handle** last_nodes,
                     const void** edges, std::size_t* count);
  int (*get_nodes)(Handle graph, Handle* nodes, std::size_t* count);
  int (*get_graph_id)(Handle graph, graphs::GraphId*);
  int (*get_executable_id)(Handle executable, graphs::GraphId*);
  int (*get_node_id)(Handle node, graphs::GraphNodeId*);
  int (*get_node_type)(Handle node, graphs::NodeType*);
  int (*get_kernel_parameters)(Handle node, KernelParameters*);
  int (*get_function_name)(const char**, Handle function);
  int (*get_kernel_name)(const char**, Handle kernel);
};

// Empty if the loaded driver lacks one of them. It calls nothing in it.
std::optional<Driver> find_driver();

}  // namespace gpuprof::agent::graph_hooks
