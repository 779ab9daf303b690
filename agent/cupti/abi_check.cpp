// Compiled against the headers of each CUDA release, and linked into nothing.
#include <cupti.h>

#include <type_traits>

#include "agent/cupti/abi.h"
#include "agent/graph_hooks/driver.h"

namespace gpuprof::agent::cupti {
namespace {

// A library always writes the newest records that it knows.
#if CUPTI_API_VERSION < 19
using Kernel = CUpti_ActivityKernel8;
using Copy = CUpti_ActivityMemcpy5;
using Device = CUpti_ActivityDevice4;
#elif CUPTI_API_VERSION < 130000
using Kernel = CUpti_ActivityKernel9;
using Copy = CUpti_ActivityMemcpy6;
using Device = CUpti_ActivityDevice5;
#elif CUPTI_API_VERSION < 130500
using Kernel = CUpti_ActivityKernel10;
using Copy = CUpti_ActivityMemcpy6;
using Device = CUpti_ActivityDevice5;
#else
using Kernel = CUpti_ActivityKernel13;
using Copy = CUpti_ActivityMemcpy7;
using Device = CUpti_ActivityDevice6;
#endif
#if CUPTI_API_VERSION < 130500
using PeerCopy = CUpti_ActivityMemcpyPtoP4;
using Memset = CUpti_ActivityMemset4;
#else
using PeerCopy = CUpti_ActivityMemcpyPtoP5;
using Memset = CUpti_ActivityMemset5;
#endif

#if CUPTI_API_VERSION < 26
using Memory = CUpti_ActivityMemory3;
#else
using Memory = CUpti_ActivityMemory4;
#endif

template <typename Record>
constexpr bool has_layout(const WorkLayout& layout) {
#if CUPTI_API_VERSION >= 130500
  static_assert(kTellsSourceNodes == 130500);
  if (offsetof(Record, sourceGraphNodeId) != layout.source_node) return false;
#endif
  return offsetof(Record, graphNodeId) == layout.node &&
         offsetof(Record, start) == layout.start &&
         offsetof(Record, end) == layout.end &&
         offsetof(Record, deviceId) == layout.device &&
         offsetof(Record, streamId) == layout.stream &&
         offsetof(Record, correlationId) == layout.correlation &&
         offsetof(Record, graphId) == layout.graph;
}

template <typename Record>
constexpr bool is_copy() {
  return offsetof(Record, copyKind) == kCopyDirection &&
         offsetof(Record, srcKind) == kCopySourceKind &&
         offsetof(Record, dstKind) == kCopyTargetKind &&
         offsetof(Record, bytes) == kCopyBytes;
}

constexpr bool equal(std::uint32_t ours, std::uint32_t theirs) {
  return ours == theirs;
}

static_assert(CUPTI_API_VERSION >= kOldestVersion &&
              CUPTI_API_VERSION < kFirstUnknown);

static_assert(has_layout<Kernel>(kKernelLayout));
static_assert(offsetof(Kernel, gridX) == kKernelGrid &&
              offsetof(Kernel, gridZ) == kKernelGrid + 8);
static_assert(offsetof(Kernel, blockX) == kKernelBlock &&
              offsetof(Kernel, blockZ) == kKernelBlock + 8);
static_assert(offsetof(Kernel, name) == kKernelName);

static_assert(has_layout<Copy>(kCopyLayout) && is_copy<Copy>());
static_assert(offsetof(Copy, runtimeCorrelationId) == kCopyRuntimeCorrelation);
static_assert(has_layout<PeerCopy>(kPeerCopyLayout) && is_copy<PeerCopy>());
static_assert(has_layout<Memset>(kMemsetLayout) &&
              offsetof(Memset, bytes) == kCopyBytes);
static_assert(offsetof(Memset, memoryKind) == kMemsetTargetKind);
// records.cpp names these by number.
static_assert(CUPTI_ACTIVITY_MEMCPY_KIND_HTOD == 1 &&
              CUPTI_ACTIVITY_MEMCPY_KIND_DTOD == 8 &&
              CUPTI_ACTIVITY_MEMCPY_KIND_PTOP == 10);
static_assert(CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE == 1 &&
              CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC == 7);

static_assert(offsetof(Memory, memoryOperationType) == kMemoryOperation &&
              offsetof(Memory, memoryKind) == kMemoryKind &&
              offsetof(Memory, correlationId) == kMemoryCorrelation &&
              offsetof(Memory, address) == kMemoryAddress &&
              offsetof(Memory, bytes) == kMemoryBytes &&
              offsetof(Memory, timestamp) == kMemoryTime &&
              offsetof(Memory, deviceId) == kMemoryDevice);
static_assert(equal(kMemory, CUPTI_ACTIVITY_KIND_MEMORY2) &&
              equal(kRelease, CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE) &&
              equal(kPinnedMemory, CUPTI_ACTIVITY_MEMORY_KIND_PINNED));

static_assert(offsetof(Device, id) == kDeviceOrdinal &&
              offsetof(Device, uuid) == kDeviceUuid);
static_assert(offsetof(Device, name) == kDeviceName &&
              offsetof(Device, isCudaVisible) == kDeviceIsVisible);

static_assert(sizeof(CallbackData) == sizeof(CUpti_CallbackData) &&
              CUPTI_API_EXIT == 1);
static_assert(offsetof(CallbackData, result) ==
              offsetof(CUpti_CallbackData, functionReturnValue));
static_assert(offsetof(CallbackData, correlation) ==
              offsetof(CUpti_CallbackData, correlationId));

static_assert(offsetof(CallbackData, symbol_name) ==
              offsetof(CUpti_CallbackData, symbolName));

static_assert(offsetof(ResourceData, graph) ==
              offsetof(CUpti_ResourceData, resourceDescriptor));
static_assert(offsetof(GraphData, node) == offsetof(CUpti_GraphData, node) &&
              offsetof(GraphData, original_node) ==
                  offsetof(CUpti_GraphData, originalNode) &&
              offsetof(GraphData, node_type) ==
                  offsetof(CUpti_GraphData, nodeType));
static_assert(equal(kResourceDomain, CUPTI_CB_DOMAIN_RESOURCE) &&
              equal(kNodeCreated, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED) &&
              equal(kNodeCloned, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED) &&
              equal(kNodeDestroying,
                    CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING));
static_assert(std::is_same_v<decltype(cuptiGetGraphNodeId),
                             CUptiResult(CUgraphNode, graphs::GraphNodeId*)>);
static_assert(
    sizeof(graphs::NodeType) == sizeof(CUgraphNodeType) &&
    graphs::NodeType::kKernel == graphs::NodeType{CU_GRAPH_NODE_TYPE_KERNEL} &&
    graphs::NodeType::kCopy == graphs::NodeType{CU_GRAPH_NODE_TYPE_MEMCPY} &&
    graphs::NodeType::kMemset == graphs::NodeType{CU_GRAPH_NODE_TYPE_MEMSET});

#if CUDA_VERSION >= 13010
using graph_hooks::KernelParameters;
static_assert(equal(graph_hooks::kCaptureIsActive,
                    CU_STREAM_CAPTURE_STATUS_ACTIVE));
static_assert(sizeof(KernelParameters) == sizeof(CUDA_KERNEL_NODE_PARAMS_v2) &&
              offsetof(KernelParameters, function) ==
                  offsetof(CUDA_KERNEL_NODE_PARAMS_v2, func) &&
              offsetof(KernelParameters, kernel) ==
                  offsetof(CUDA_KERNEL_NODE_PARAMS_v2, kern));
static_assert(
    std::is_same_v<decltype(cuStreamGetCaptureInfo_v3),
                   CUresult(CUstream, CUstreamCaptureStatus*, std::uint64_t*,
                            CUgraph*, const CUgraphNode**,
                            const CUgraphEdgeData**, std::size_t*)>);
static_assert(
    std::is_same_v<decltype(cuGraphKernelNodeGetParams_v2),
                   CUresult(CUgraphNode, CUDA_KERNEL_NODE_PARAMS_v2*)>);
static_assert(std::is_same_v<decltype(cuGraphGetId),
                             CUresult(CUgraph, graphs::GraphId*)> &&
              std::is_same_v<decltype(cuGraphExecGetId),
                             CUresult(CUgraphExec, graphs::GraphId*)> &&
              std::is_same_v<decltype(cuGraphNodeGetToolsId),
                             CUresult(CUgraphNode, unsigned long long*)>);
#endif

static_assert(equal(kCopy, CUPTI_ACTIVITY_KIND_MEMCPY) &&
              equal(kMemset, CUPTI_ACTIVITY_KIND_MEMSET) &&
              equal(kDriverCall, CUPTI_ACTIVITY_KIND_DRIVER) &&
              equal(kRuntimeCall, CUPTI_ACTIVITY_KIND_RUNTIME) &&
              equal(kDevice, CUPTI_ACTIVITY_KIND_DEVICE) &&
              equal(kKernel, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) &&
              equal(kPeerCopy, CUPTI_ACTIVITY_KIND_MEMCPY2));
static_assert(equal(kEndOfBuffer, CUPTI_ERROR_MAX_LIMIT_REACHED) &&
              equal(kNotInitialized, CUPTI_ERROR_NOT_INITIALIZED) &&
              equal(kOtherSubscriber,
                    CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED));
static_assert(equal(kDriverDomain, CUPTI_CB_DOMAIN_DRIVER_API) &&
              equal(kRuntimeDomain, CUPTI_CB_DOMAIN_RUNTIME_API));
static_assert(equal(kForcedFlush, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
#if CUPTI_API_VERSION >= 20
static_assert(equal(kStateDomain, CUPTI_CB_DOMAIN_STATE) &&
              equal(kFatalError, CUPTI_CBID_STATE_FATAL_ERROR));
#endif

}  // namespace
}  // namespace gpuprof::agent::cupti
