// The runtime's calls about streams, events and graphs.
#include "tests/fakecuda/driver/streams.h"

#include <algorithm>
#include <utility>

#include "tests/fakecuda/common.h"
#include "tests/fakecuda/runtime/calls.h"

using namespace fakecuda;

namespace {

cudaStreamCaptureStatus capture_status(CUgraph graph) {
  return graph != nullptr ? cudaStreamCaptureStatusActive
                          : cudaStreamCaptureStatusNone;
}

}  // namespace

cudaError_t cudaStreamCreate(cudaStream_t* pStream) {
  return runtime_call(RUNTIME_ID(cudaStreamCreate_v3020),
                      [&] { return cuStreamCreate(pStream, 0); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned flags) {
  return runtime_call(RUNTIME_ID(cudaStreamCreateWithFlags_v5000),
                      [&] { return cuStreamCreate(pStream, flags); });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* pStream, unsigned flags,
                                         int) {
  return runtime_call(RUNTIME_ID(cudaStreamCreateWithPriority_v5050),
                      [&] { return cuStreamCreate(pStream, flags); });
}

cudaError_t cudaStreamDestroy(cudaStream_t) {
  return runtime_call(RUNTIME_ID(cudaStreamDestroy_v5050));
}

cudaError_t cudaStreamGetPriority(cudaStream_t, int* priority) {
  return runtime_call(RUNTIME_ID(cudaStreamGetPriority_v5050),
                      [&] { *priority = 0; });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* leastPriority,
                                             int* greatestPriority) {
  return runtime_call(RUNTIME_ID(cudaDeviceGetStreamPriorityRange_v5050), [&] {
    set_if_wanted(leastPriority, 0);
    set_if_wanted(greatestPriority, -5);
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return runtime_call(RUNTIME_ID(cudaStreamQuery_v3020), [&] {
    return is_idle(stream) ? cudaSuccess : cudaErrorNotReady;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return runtime_call(RUNTIME_ID(cudaStreamSynchronize_v3020),
                      [&] { return cuStreamSynchronize(stream); });
}

cudaError_t cudaDeviceSynchronize() {
  return runtime_call(RUNTIME_ID(cudaDeviceSynchronize_v3020),
                      cuCtxSynchronize);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event,
                                unsigned) {
  return runtime_call(RUNTIME_ID(cudaStreamWaitEvent_v3020),
                      [&] { make_wait(stream, event); });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return runtime_call(RUNTIME_ID(cudaEventCreate_v3020),
                      [&] { *event = new CUevent_st; });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  return runtime_call(RUNTIME_ID(cudaEventCreateWithFlags_v3020),
                      [&] { *event = new CUevent_st; });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return runtime_call(RUNTIME_ID(cudaEventDestroy_v3020),
                      [&] { delete event; });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return runtime_call(RUNTIME_ID(cudaEventRecord_v3020),
                      [&] { record(event, stream); });
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream,
                                     unsigned) {
  return runtime_call(RUNTIME_ID(cudaEventRecordWithFlags_v11010),
                      [&] { record(event, stream); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return runtime_call(RUNTIME_ID(cudaEventQuery_v3020), [&] {
    return time_of(event) <= now() ? cudaSuccess : cudaErrorNotReady;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return runtime_call(RUNTIME_ID(cudaEventSynchronize_v3020),
                      [&] { return cuEventSynchronize(event); });
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start,
                                 cudaEvent_t end) {
  return runtime_call(RUNTIME_ID(cudaEventElapsedTime_v12080), [&] {
    if (std::max(time_of(start), time_of(end)) > now()) {
      return cudaErrorNotReady;
    }
    *ms = static_cast<float>(
              static_cast<int64_t>(time_of(end) - time_of(start))) /
          1e6F;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream,
                                   cudaStreamCaptureMode mode) {
  return runtime_call(RUNTIME_ID(cudaStreamBeginCapture_v10000), [&] {
    return cuStreamBeginCapture(stream, static_cast<CUstreamCaptureMode>(mode));
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* pGraph) {
  return runtime_call(RUNTIME_ID(cudaStreamEndCapture_v10000),
                      [&] { return cuStreamEndCapture(stream, pGraph); });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream,
                                  cudaStreamCaptureStatus* pCaptureStatus) {
  return runtime_call(RUNTIME_ID(cudaStreamIsCapturing_v10000), [&] {
    *pCaptureStatus = capture_status(resolve(stream)->capture);
  });
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream,
                                     cudaStreamCaptureStatus* captureStatus_out,
                                     unsigned long long* id_out,
                                     cudaGraph_t* graph_out,
                                     const cudaGraphNode_t** dependencies_out,
                                     const cudaGraphEdgeData** edgeData_out,
                                     size_t* numDependencies_out) {
  return runtime_call(RUNTIME_ID(cudaStreamGetCaptureInfo_v12030), [&] {
    CUgraph graph = resolve(stream)->capture;
    *captureStatus_out = capture_status(graph);
    set_if_wanted(id_out, graph != nullptr ? graph->id : 0);
    set_if_wanted(graph_out, graph);
    set_if_wanted(dependencies_out, nullptr);
    set_if_wanted(edgeData_out, nullptr);
    set_if_wanted(numDependencies_out, 0);
  });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  thread_local cudaStreamCaptureMode current = cudaStreamCaptureModeGlobal;
  return runtime_call(RUNTIME_ID(cudaThreadExchangeStreamCaptureMode_v10010),
                      [&] { std::swap(current, *mode); });
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes,
                              size_t* numNodes) {
  return runtime_call(RUNTIME_ID(cudaGraphGetNodes_v10000),
                      [&] { return cuGraphGetNodes(graph, nodes, numNodes); });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                 unsigned long long flags) {
  return runtime_call(RUNTIME_ID(cudaGraphInstantiate_v12000), [&] {
    return cuGraphInstantiateWithFlags(pGraphExec, graph, flags);
  });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* pGraphExec,
                                          cudaGraph_t graph,
                                          unsigned long long flags) {
  return runtime_call(RUNTIME_ID(cudaGraphInstantiateWithFlags_v11040), [&] {
    return cuGraphInstantiateWithFlags(pGraphExec, graph, flags);
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  return runtime_call(RUNTIME_ID(cudaGraphLaunch_v10000),
                      [&] { return cuGraphLaunch(graphExec, stream); });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return runtime_call(RUNTIME_ID(cudaGraphDestroy_v10000),
                      [&] { return cuGraphDestroy(graph); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
  return runtime_call(RUNTIME_ID(cudaGraphExecDestroy_v10000),
                      [&] { return cuGraphExecDestroy(graphExec); });
}
