// The little of CUPTI's interface that the agent uses, which is the same from
// CUDA 11.8 on. abi_check.cpp holds it against NVIDIA's headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "agent/graphs/node.h"

namespace gpuprof::agent::cupti {

using Result = int;
inline constexpr Result kSuccess = 0;
inline constexpr Result kEndOfBuffer = 12;
inline constexpr Result kNotInitialized = 15;
inline constexpr Result kOtherSubscriber = 39;

// What cuptiGetVersion() gives.
inline constexpr std::uint32_t kOldestVersion = 18;          // CUDA 11.8.
inline constexpr std::uint32_t kSafeToFinalize = 24;         // 12.6.
inline constexpr std::uint32_t kTellsSourceNodes = 130'500;  // 13.5.
inline constexpr std::uint32_t kFirstUnknown = 130'600;      // 13.6.

inline constexpr std::uint32_t kDriverDomain = 1;
inline constexpr std::uint32_t kRuntimeDomain = 2;
inline constexpr std::uint32_t kResourceDomain = 3;
inline constexpr std::uint32_t kNodeCreated = 13;
inline constexpr std::uint32_t kNodeDestroying = 14;
inline constexpr std::uint32_t kNodeCloned = 20;
inline constexpr std::uint32_t kStateDomain = 6;  // From 12.2.
inline constexpr std::uint32_t kFatalError = 1;

inline constexpr std::uint32_t kForcedFlush = 1;

struct CallbackData {
  std::uint32_t is_exit;
  const char* function_name;
  const void* parameters;
  const int* result;
  const char* symbol_name;
  void* context;
  std::uint32_t context_id;
  std::uint64_t* correlation_data;
  std::uint32_t correlation;
};

struct GraphData {
  std::array<void*, 2> graphs;
  void* node;
  void* original_node;
  graphs::NodeType node_type;
};

struct ResourceData {
  void* context;
  void* stream;
  const GraphData* graph;
};

// The first four bytes of each record.
enum Kind : std::uint32_t {
  kCopy = 1,
  kMemset = 2,
  kDriverCall = 4,
  kRuntimeCall = 5,
  kDevice = 8,
  kKernel = 10,
  kPeerCopy = 22,
  kMemory = 49,
};

// Where the fields of a record of work on a GPU lie.
struct WorkLayout {
  std::ptrdiff_t start, end, device, stream, correlation, graph, node;
  std::ptrdiff_t source_node;  // From kTellsSourceNodes on.
};
inline constexpr WorkLayout kKernelLayout = {16, 24, 40, 48, 92, 156, 144, 240};
inline constexpr WorkLayout kCopyLayout = {16, 24, 32, 40, 44, 72, 64, 104};
inline constexpr WorkLayout kMemsetLayout = {16, 24, 32, 40, 44, 72, 64, 96};
inline constexpr WorkLayout kPeerCopyLayout = {16, 24, 32, 40, 60, 80, 72, 104};

inline constexpr std::ptrdiff_t kKernelGrid = 52;
inline constexpr std::ptrdiff_t kKernelBlock = 64;
inline constexpr std::ptrdiff_t kKernelName = 104;
inline constexpr std::ptrdiff_t kCopyDirection = 4;
inline constexpr std::ptrdiff_t kCopySourceKind = 5;
inline constexpr std::ptrdiff_t kCopyTargetKind = 6;
inline constexpr std::ptrdiff_t kCopyBytes = 8;
inline constexpr std::ptrdiff_t kCopyRuntimeCorrelation = 48;
inline constexpr std::ptrdiff_t kMemsetTargetKind = 50;
inline constexpr std::ptrdiff_t kMemoryOperation = 4;
inline constexpr std::ptrdiff_t kMemoryKind = 8;
inline constexpr std::ptrdiff_t kMemoryCorrelation = 12;
inline constexpr std::ptrdiff_t kMemoryAddress = 16;
inline constexpr std::ptrdiff_t kMemoryBytes = 24;
inline constexpr std::ptrdiff_t kMemoryTime = 32;
inline constexpr std::ptrdiff_t kMemoryDevice = 52;
inline constexpr std::uint32_t kRelease = 2;
inline constexpr std::uint32_t kPinnedMemory = 2;
inline constexpr std::ptrdiff_t kDeviceOrdinal = 112;
inline constexpr std::ptrdiff_t kDeviceUuid = 120;
inline constexpr std::ptrdiff_t kDeviceName = 136;
inline constexpr std::ptrdiff_t kDeviceIsVisible = 144;

using Subscriber = void*;
using Callback = void (*)(void*, std::uint32_t domain, std::uint32_t id,
                          const void* data);
using BufferRequest = void (*)(std::uint8_t** buffer, std::size_t* size,
                               std::size_t* max_records);
using BufferReturn = void (*)(void* context, std::uint32_t stream,
                              std::uint8_t* buffer, std::size_t size,
                              std::size_t used);

struct Functions {
  Result (*get_version)(std::uint32_t*);
  Result (*get_timestamp)(std::uint64_t*);
  Result (*get_callback_name)(std::uint32_t domain, std::uint32_t id,
                              const char**);
  Result (*subscribe)(Subscriber*, Callback, void*);
  Result (*unsubscribe)(Subscriber);
  Result (*enable_callback)(std::uint32_t on, Subscriber, std::uint32_t domain,
                            std::uint32_t id);
  Result (*register_buffers)(BufferRequest, BufferReturn);
  Result (*enable)(Kind);
  Result (*enable_and_dump)(Kind);
  Result (*disable)(Kind);
  Result (*flush_all)(std::uint32_t flags);
  Result (*next_record)(std::uint8_t* buffer, std::size_t used,
                        const std::byte** record);
  Result (*count_dropped)(void* context, std::uint32_t stream, std::size_t*);
  Result (*get_node_id)(void* node, graphs::GraphNodeId*);
  Result (*finalize)();
};

}  // namespace gpuprof::agent::cupti
