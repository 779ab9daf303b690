// Allocations and frees, of PyTorch's allocators and of the pool "host".
#include "agent/journal/open_window.h"
#include "agent/stacks/native_stack.h"
#include "lib/capture/markers.h"
#include "lib/capture/pools.h"

namespace gpuprof::agent::journal {

void add_memory(const MemoryRecord& record) noexcept {
  if (!is_open()) return;
  NativeStack native;
  if (native_stacks.load(std::memory_order_relaxed)) native.capture();
  in_window([&](OpenWindow& window) {
    // Python frees everything as it ends, which would hide what the job held.
    if (window.stacks.is_finalizing()) return;
    const bool on_cpu = record.device < 0;
    Pool& pool = window.pools[on_cpu ? 0 : 1 + record.device];
    if (!window.admit_host_event(2)) {
      pool.allocated.reset();
      return;
    }
    const Nanos time = now();
    Tables& tables = window.tables;
    const auto add = [&](EventType::Kind kind, std::uint32_t stack,
                         std::uint64_t id, std::uint64_t amount) {
      std::uint32_t& type = pool.types[kind];
      if (type == 0) {
        type = tables.type(
            {.kind = kind,
             .name =
                 tables.string(on_cpu ? capture::kCpuPool : capture::kCudaPool),
             .device = static_cast<std::uint32_t>(std::max(record.device, 0))});
      }
      window.batch.events.push_back({.type = type,
                                     .stack = in_this_generation(stack),
                                     .tid = current_tid(),
                                     .start = time,
                                     .end = time,
                                     .id = id,
                                     .amount = amount});
    };

    std::uint32_t stack =
        window.stacks.intern_current(tables, native.frames(), time);
    if (record.kind == EventType::kFree && window.stacks.is_collecting()) {
      stack = tables.with_marker(stack, capture::kGc);
    }
    const bool failed = record.kind == EventType::kOutOfMemory;
    if (!failed) add(record.kind, stack, record.address, record.size);
    if (pool.allocated && !failed) {
      *pool.allocated +=
          record.kind == EventType::kFree ? -record.size : record.size;
    }
    if (!on_cpu && (pool.allocated != record.allocated ||
                    pool.reserved != record.reserved)) {
      pool.allocated = record.allocated;
      pool.reserved = record.reserved;
      add(EventType::kTotals, 0, record.allocated, record.reserved);
    }
    if (failed) add(record.kind, stack, 0, record.size);
  });
}

void add_host_memory(EventType::Kind kind, std::uint64_t id,
                     std::uint64_t amount) noexcept {
  if (!is_open()) return;
  const AgentCode agent_code;
  const bool has_stack = kind == EventType::kSampledAllocation;
  NativeStack native;
  if (has_stack && native_stacks.load(std::memory_order_relaxed)) {
    native.capture();
  }
  in_window([&](OpenWindow& window) {
    if (window.stacks.is_finalizing()) return;
    if (window.batch.events.size() >= kEventCapacity) {
      ++window.batch.dropped_host;
      return;
    }
    const Nanos time = now();
    Tables& tables = window.tables;
    std::uint32_t& type = window.host.types[kind];
    if (type == 0) {
      type = tables.type(
          {.kind = kind, .name = tables.string(capture::kHostPool)});
    }
    const std::uint32_t stack =
        !has_stack ? 0
        : window.has_table_room()
            ? window.stacks.intern_current(tables, native.frames(), time,
                                           CallStacks::Caller::kAnyCode)
            : tables.with_marker(0, capture::kTruncated);
    window.batch.events.push_back({.type = type,
                                   .stack = in_this_generation(stack),
                                   .tid = has_stack ? current_tid() : 0,
                                   .start = time,
                                   .end = time,
                                   .id = id,
                                   .amount = amount});
  });
}

}  // namespace gpuprof::agent::journal
