// The driver's calls that capture, inspect and launch graphs.
#include <algorithm>

#include "tests/fakecuda/common.h"
#include "tests/fakecuda/driver/calls.h"
#include "tests/fakecuda/driver/streams.h"

using namespace fakecuda;

namespace {

// The calls for ids are from CUDA 13.1, so the headers here lack them.
template <typename Id>
CUresult give_id(Id* output, Id id) {
  if (current_callback() != Callback::kNone) {
    rule_broken("a callback asked the driver for the id of a graph or node");
  }
  if (has_fault("old_driver")) return CUDA_ERROR_NOT_SUPPORTED;
  *output = id;
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode) {
  return driver_call(DRIVER_ID(cuStreamBeginCapture_v2),
                     [&] { return begin_capture(hStream); });
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph* phGraph) {
  return driver_call(DRIVER_ID(cuStreamEndCapture),
                     [&] { return end_capture(hStream, phGraph); });
}

CUresult cuStreamGetCaptureInfo(CUstream hStream,
                                CUstreamCaptureStatus* captureStatus_out,
                                cuuint64_t* id_out, CUgraph* graph_out,
                                const CUgraphNode** dependencies_out,
                                const CUgraphEdgeData** edgeData_out,
                                size_t* numDependencies_out) {
  return driver_call(DRIVER_ID(cuStreamGetCaptureInfo_v3), [&] {
    const CUstream_st& stream = *resolve(hStream);
    CUgraph graph = stream.capture;
    *captureStatus_out = graph == nullptr ? CU_STREAM_CAPTURE_STATUS_NONE
                         : graph->invalidated
                             ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                             : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    const bool is_active = graph != nullptr && !graph->invalidated;
    static constexpr CUgraphEdgeData kPlainEdge{};
    set_if_wanted(id_out, is_active ? graph->id : 0);
    set_if_wanted(graph_out, is_active ? graph : nullptr);
    set_if_wanted(dependencies_out, &stream.last_node);
    set_if_wanted(edgeData_out, &kPlainEdge);
    set_if_wanted(numDependencies_out,
                  is_active && stream.last_node != nullptr ? 1 : 0);
  });
}

// No order is promised.
CUresult cuGraphGetNodes(CUgraph hGraph, CUgraphNode* nodes, size_t* numNodes) {
  return driver_call(DRIVER_ID(cuGraphGetNodes), [&] {
    const size_t count = hGraph->nodes.size();
    *numNodes = nodes == nullptr ? count : std::min(count, *numNodes);
    for (size_t i = 0; nodes != nullptr && i < *numNodes; ++i) {
      nodes[i] = hGraph->nodes[count - 1 - i].get();
    }
  });
}

CUresult cuGraphNodeGetType(CUgraphNode hNode, CUgraphNodeType* type) {
  return driver_call(DRIVER_ID(cuGraphNodeGetType), [&] {
    *type = static_cast<CUgraphNodeType>(hNode->type);
  });
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode hNode,
                                    CUDA_KERNEL_NODE_PARAMS* nodeParams) {
  return driver_call(DRIVER_ID(cuGraphKernelNodeGetParams_v2), [&] {
    if (hNode->type != CU_GRAPH_NODE_TYPE_KERNEL) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    // Either of the two handles may stand for the kernel.
    thread_local CUfunc_st function;
    function = {{hNode->work.name, hNode->work.duration}};
    *nodeParams = {};
    if (hNode->id % 2 == 0) {
      nodeParams->func = &function;
    } else {
      nodeParams->kern = reinterpret_cast<CUkernel>(&function);
    }
    return CUDA_SUCCESS;
  });
}

CUresult cuFuncGetName(const char** name, CUfunction hfunc) {
  return driver_call(DRIVER_ID(cuFuncGetName), [&] { *name = hfunc->name; });
}

CUresult cuKernelGetName(const char** name, CUkernel hfunc) {
  return driver_call(DRIVER_ID(cuKernelGetName), [&] {
    *name = reinterpret_cast<CUfunction>(hfunc)->name;
  });
}

CUresult cuGraphClone(CUgraph* phGraphClone, CUgraph originalGraph) {
  return driver_call(DRIVER_ID(cuGraphClone), [&] {
    *phGraphClone = new CUgraph_st;
    clone_nodes(*originalGraph, **phGraphClone);
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* phGraphExec, CUgraph hGraph,
                                     unsigned long long) {
  return driver_call(DRIVER_ID(cuGraphInstantiateWithFlags),
                     [&] { *phGraphExec = instantiate(*hGraph); });
}

CUresult cuGraphExecUpdate(CUgraphExec hGraphExec, CUgraph hGraph,
                           CUgraphExecUpdateResultInfo*) {
  return driver_call(DRIVER_ID(cuGraphExecUpdate_v2),
                     [&] { return update(*hGraphExec, *hGraph); });
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
  return driver_call(DRIVER_ID(cuGraphLaunch),
                     [&] { submit(*hGraphExec, hStream); });
}

CUresult cuGraphDestroy(CUgraph hGraph) {
  return driver_call(DRIVER_ID(cuGraphDestroy), [&] { delete hGraph; });
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) {
  return driver_call(DRIVER_ID(cuGraphExecDestroy), [&] { delete hGraphExec; });
}

extern "C" {

CUresult cuGraphGetId(CUgraph graph, unsigned* id) {
  return give_id(id, graph->id);
}

CUresult cuGraphExecGetId(CUgraphExec executable, unsigned* id) {
  return give_id(id, executable->id);
}

CUresult cuGraphNodeGetToolsId(CUgraphNode node, uint64_t* id) {
  return give_id(id, node->id);
}

}  // extern "C"
