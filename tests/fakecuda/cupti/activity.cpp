// Which activities are on, and the making of their records.
#include <pthread.h>
#include <unistd.h>

#include <cstring>
#include <unordered_map>
#include <vector>

#include "tests/fakecuda/cupti/buffers.h"
#include "tests/fakecuda/cupti/clock.h"
#include "tests/fakecuda/cupti/library.h"
#include "tests/fakecuda/cupti/records.h"

namespace fakecuda {
namespace {

// The lock of `buffers` guards all of it. So once a kind is disabled, none of
// its records is still on the way to a buffer.
struct Activity {
  Buffers buffers;
  std::array<std::atomic<bool>, CUPTI_ACTIVITY_KIND_COUNT> kinds{};
  std::array<std::atomic<bool>, kMaxCallbackIds> driver_calls{};
  std::array<std::atomic<bool>, kMaxCallbackIds> runtime_calls{};
  std::unordered_map<const char*, char*> names;
  uint64_t work_records = 0;
  uint64_t kernel_records = 0;
  size_t dropped = 0;
  std::atomic<int> runs = 0;  // How often kernels have been enabled.
};

Activity& state() { return immortal<Activity>(); }

thread_local std::array<std::vector<uint64_t>,
                        CUPTI_EXTERNAL_CORRELATION_KIND_SIZE>
    external_ids;

std::atomic<bool>& traced(const ApiCall& call) {
  return (call.domain == Domain::kDriver ? state().driver_calls
                                         : state().runtime_calls)[call.id];
}

void set_kind(size_t kind, bool on) {
  const auto lock = state().buffers.lock();
  if (state().kinds[kind].exchange(on) != on) {
    counters().enabled_kinds += on ? 1 : -1;
  }
  if (kind == CUPTI_ACTIVITY_KIND_DRIVER) {
    for (auto& call : state().driver_calls) call = on;
  } else if (kind == CUPTI_ACTIVITY_KIND_RUNTIME) {
    for (auto& call : state().runtime_calls) call = on;
  }
}

template <typename Record>
void add(const Record& record, const std::atomic<bool>& enabled) {
  if (!enabled) return;
  auto lock = state().buffers.lock();
  if (enabled && state().buffers.make_room(sizeof record, lock) && enabled) {
    state().buffers.append(&record, sizeof record, now());
  }
}

// The client gets a copy, so that finalizing can spoil it.
const char* shared_name(const char* name) {
  char*& copy = state().names[name];
  if (copy == nullptr) copy = ::strdup(name);
  return copy;
}

template <typename Record>
void add_work(Record& record, const Work& work,
              CUpti_ActivityKind switch_kind) {
  record.start = work.start;
  record.end = work.end;
  record.deviceId = work.device;
  record.contextId = work.device + 1;
  record.streamId = work.stream;
  record.correlationId = work.correlation;
  if (faults().graph_ids && work.graph != 0 && state().runs > 1) {
    record.correlationId += 1 << 30;
  }
  record.graphId = work.graph;
  record.graphNodeId = work.node;
#if CUPTI_API_VERSION >= 130500
  record.sourceGraphId = work.source_node >> 32;
  record.sourceGraphNodeId = work.source_node;
#endif

  Activity& all = state();
  const std::atomic<bool>& enabled = all.kinds[switch_kind];
  const UnknownRecord unknown;
  auto lock = all.buffers.lock();
  if (!enabled ||
      !all.buffers.make_room(sizeof record + sizeof unknown, lock) ||
      !enabled) {
    return;
  }
  ++counters().traced;
  ++all.work_records;
  if (faults().unknown && all.work_records % 3 == 1) {
    all.buffers.append(&unknown, sizeof unknown, work.end);
  }
  if (faults().dropped && all.work_records % 10 == 0) {
    ++all.dropped;
    return;
  }
  bool is_spoiled = false;
  if constexpr (std::is_same_v<Record, KernelRecord>) {
    record.name = shared_name(work.name);
    if (faults().incomplete && ++all.kernel_records % 10 == 0) {
      record.start = record.end = 0;
      is_spoiled = true;
    }
  }
  if (work.timing && !is_spoiled) {
    all.buffers.append_untimed(&record, sizeof record, offsetof(Record, start),
                               work.timing);
  } else {
    all.buffers.append(&record, sizeof record, work.end);
  }
}

void record_kernel(const Work& work) {
  KernelRecord record{};
  record.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  record.registersPerThread = 32;
  record.gridX = work.grid[0];
  record.gridY = work.grid[1];
  record.gridZ = work.grid[2];
  record.blockX = work.block[0];
  record.blockY = work.block[1];
  record.blockZ = work.block[2];
  record.dynamicSharedMemory = work.shared_bytes;
  add_work(record, work, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

CUpti_ActivityMemoryKind memory_kind(int device, bool pinned) {
  if (device != kHost) return CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  return pinned ? CUPTI_ACTIVITY_MEMORY_KIND_PINNED
                : CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
}

CUpti_ActivityMemcpyKind direction(const Work& copy) {
  if (copy.from == kHost) {
    return copy.to == kHost ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOH
                            : CUPTI_ACTIVITY_MEMCPY_KIND_HTOD;
  }
  if (copy.to == kHost) return CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
  return copy.from == copy.to ? CUPTI_ACTIVITY_MEMCPY_KIND_DTOD
                              : CUPTI_ACTIVITY_MEMCPY_KIND_PTOP;
}

void record_copy(const Work& work) {
  const auto add_copy = [&](auto& record, CUpti_ActivityKind kind) {
    record.kind = kind;
    record.copyKind = direction(work);
    record.srcKind = memory_kind(work.from, work.pinned);
    record.dstKind = memory_kind(work.to, work.pinned);
    record.bytes = work.bytes;
    add_work(record, work, CUPTI_ACTIVITY_KIND_MEMCPY);
  };
  if (direction(work) == CUPTI_ACTIVITY_MEMCPY_KIND_PTOP) {
    PeerCopyRecord record{};
    record.srcDeviceId = work.from;
    record.srcContextId = work.from + 1;
    record.dstDeviceId = work.to;
    record.dstContextId = work.to + 1;
    add_copy(record, CUPTI_ACTIVITY_KIND_MEMCPY2);
  } else {
    CopyRecord record{};
    add_copy(record, CUPTI_ACTIVITY_KIND_MEMCPY);
  }
}

void record_memset(const Work& work) {
  MemsetRecord record{};
  record.kind = CUPTI_ACTIVITY_KIND_MEMSET;
  record.value = work.value;
  record.bytes = work.bytes;
  record.memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  add_work(record, work, CUPTI_ACTIVITY_KIND_MEMSET);
}

CUptiResult switch_kind(const char* function, CUpti_ActivityKind kind,
                        bool on) {
  if (const CUptiResult error = attach_for(function, kind)) return error;
  if (kind == CUPTI_ACTIVITY_KIND_INVALID ||
      kind >= CUPTI_ACTIVITY_KIND_COUNT) {
    return CUPTI_ERROR_INVALID_KIND;
  }
  if (on && kind == CUPTI_ACTIVITY_KIND_KERNEL) {
    rule_broken("the kind KERNEL serializes kernels");
  }
  if (on ? faults().enable_waits : faults().disable_waits) wait_for_work();
  if (on && kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) ++state().runs;
  set_kind(kind, on);
  return CUPTI_SUCCESS;
}

}  // namespace

void activity::record_work(const Work& work) {
  if (counters().enabled_kinds == 0) return;
  switch (work.kind) {
    case Work::Kind::kKernel:
      return record_kernel(work);
    case Work::Kind::kCopy:
      return record_copy(work);
    case Work::Kind::kMemset:
      return work.name != nullptr ? record_kernel(work) : record_memset(work);
  }
}

void activity::record_memory(const MemoryChange& change) {
  MemoryRecord record{};
  record.kind = CUPTI_ACTIVITY_KIND_MEMORY2;
  record.memoryOperationType =
      change.released ? CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE
                      : CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION;
  record.memoryKind = memory_kind(change.device, true);
  record.correlationId = change.correlation;
  record.address = change.address;
  record.bytes = change.bytes;
  record.timestamp = now();
  record.processId = ::getpid();
  record.deviceId = change.device != kHost ? change.device : current_device();
  record.contextId = record.deviceId + 1;
  record.isAsync = change.asynchronous ? 1 : 0;
  add(record, state().kinds[CUPTI_ACTIVITY_KIND_MEMORY2]);
}

void activity::record_devices() {
  for (int device = 0; device < device_count(); ++device) {
    DeviceRecord record{};
    record.kind = CUPTI_ACTIVITY_KIND_DEVICE;
    record.id = device;
    record.name = kDeviceName;
    record.globalMemorySize = device_capacity();
    record.computeCapabilityMajor = 8;
    record.numMultiprocessors = 108;
    record.isCudaVisible = 1;
    std::memcpy(&record.uuid, device_uuid(device).data(), sizeof record.uuid);
    add(record, state().kinds[CUPTI_ACTIVITY_KIND_DEVICE]);
  }
}

// Unlike a callback, a record is not made for a driver call inside a runtime
// call.
void activity::enter(ApiCall& call) {
  if (!call.nested && traced(call)) call.start = now();
}

void activity::exit(const ApiCall& call) {
  if (call.start == 0) return;
  for (size_t kind = 0; kind < external_ids.size(); ++kind) {
    if (external_ids[kind].empty()) continue;
    CUpti_ActivityExternalCorrelation link{};
    link.kind = CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION;
    link.externalKind = static_cast<CUpti_ExternalCorrelationKind>(kind);
    link.externalId = external_ids[kind].back();
    link.correlationId = call.correlation;
    add(link, state().kinds[CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION]);
  }
  CUpti_ActivityAPI record{};
  record.kind = call.domain == Domain::kDriver ? CUPTI_ACTIVITY_KIND_DRIVER
                                               : CUPTI_ACTIVITY_KIND_RUNTIME;
  record.cbid = call.id;
  record.start = call.start;
  record.end = now();
  record.processId = ::getpid();
  record.threadId = static_cast<uint32_t>(::pthread_self());
  record.correlationId = call.correlation;
  record.returnValue = call.result;
  add(record, traced(call));
}

void activity::reset() {
  Activity& all = state();
  for (size_t kind = 0; kind < all.kinds.size(); ++kind) set_kind(kind, false);
  {
    const auto lock = all.buffers.lock();
    all.buffers.set_client(nullptr, nullptr);
  }
  all.buffers.hand_back(Buffers::Which::kAll);
  use_clock(nullptr);

  const auto lock = all.buffers.lock();
  // Spoiled but not freed, so that a client that still reads one fails the same
  // way every time.
  for (const auto& [original, copy] : all.names) {
    std::memset(copy, '?', std::strlen(copy));
  }
  all.names.clear();
  all.work_records = all.kernel_records = all.dropped = 0;
}

}  // namespace fakecuda

using namespace fakecuda;

CUptiResult cuptiActivityRegisterCallbacks(
    CUpti_BuffersCallbackRequestFunc funcBufferRequested,
    CUpti_BuffersCallbackCompleteFunc funcBufferCompleted) {
  if (const CUptiResult error = attach_for(__func__)) return error;
  if (funcBufferRequested == nullptr || funcBufferCompleted == nullptr) {
    return CUPTI_ERROR_INVALID_PARAMETER;
  }
  const auto lock = state().buffers.lock();
  state().buffers.set_client(funcBufferRequested, funcBufferCompleted);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(
    CUpti_TimestampCallbackFunc funcTimestamp) {
  if (const CUptiResult error = attach_for(__func__)) return error;
  if (funcTimestamp == nullptr) return CUPTI_ERROR_INVALID_PARAMETER;
  use_clock(funcTimestamp);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  return switch_kind(__func__, kind, true);
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  return switch_kind(__func__, kind, false);
}

CUptiResult cuptiActivityEnableAndDump(CUpti_ActivityKind kind) {
  if (const CUptiResult error = switch_kind(__func__, kind, true)) return error;
  if (kind == CUPTI_ACTIVITY_KIND_DEVICE && initialised()) {
    activity::record_devices();
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
  check_may_flush();
  if (const CUptiResult error = attach_for(__func__, flag)) return error;
  const bool forced = (flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) != 0;
  state().buffers.hand_back(forced ? Buffers::Which::kAll
                                   : Buffers::Which::kComplete);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t,
                                              size_t* dropped) {
  if (const CUptiResult error = attach_for(__func__)) return error;
  const auto lock = state().buffers.lock();
  *dropped = std::exchange(state().dropped, 0);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityPushExternalCorrelationId(
    CUpti_ExternalCorrelationKind kind, uint64_t id) {
  if (const CUptiResult error = attach_for(__func__)) return error;
  external_ids.at(kind).push_back(id);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityPopExternalCorrelationId(
    CUpti_ExternalCorrelationKind kind, uint64_t* lastId) {
  if (const CUptiResult error = attach_for(__func__)) return error;
  if (external_ids.at(kind).empty()) return CUPTI_ERROR_QUEUE_EMPTY;
  if (lastId != nullptr) *lastId = external_ids[kind].back();
  external_ids[kind].pop_back();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attr, size_t*,
                                      void*) {
  return attach_for(__func__, attr);
}

#if CUPTI_API_VERSION > 18
CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId cbid,
                                          uint8_t enable) {
  if (const CUptiResult error = attach_for(__func__, cbid)) return error;
  if (cbid >= CUPTI_RUNTIME_TRACE_CBID_SIZE) {
    return CUPTI_ERROR_INVALID_PARAMETER;
  }
  state().runtime_calls[cbid] = enable != 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId cbid,
                                         uint8_t enable) {
  if (const CUptiResult error = attach_for(__func__, cbid)) return error;
  if (cbid >= CUPTI_DRIVER_TRACE_CBID_SIZE) {
    return CUPTI_ERROR_INVALID_PARAMETER;
  }
  state().driver_calls[cbid] = enable != 0;
  return CUPTI_SUCCESS;
}
#endif

#if CUPTI_API_VERSION >= 130000
CUptiResult cuptiActivityEnableCudaEventDeviceTimestamps(uint8_t enable) {
  return attach_for(__func__, enable);
}
#endif
