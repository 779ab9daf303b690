// CUDA calls, and the work on the GPU that takes its stack from them.
#include "agent/journal/open_window.h"
#include "agent/stacks/native_stack.h"

namespace gpuprof::agent::journal {
namespace {

// The stack of a graph's node, given that of the replay.
std::uint32_t stack_of_node(OpenWindow& window, const GpuRecord& record,
                            std::uint32_t replay) {
  if (replay != in_this_generation(replay >> 1)) return replay;
  const std::optional<std::uint32_t> stack = window.replays.find(
      window.tables, replay >> 1, record.node, record.type.kind, record.name);
  if (window.replays.take_unknown_graph()) {
    window.batch.notices.push_back({NoticeCode::kGraphCaptureNotSeen});
  }
  return stack ? in_this_generation(*stack) : replay;
}

}  // namespace

Origin begin_call(Nanos time, std::optional<std::uint32_t> correlation,
                  bool of_graph) {
  Origin origin{.of_graph = of_graph};
  // Outside the lock, because unwinding is slow and may take the loader's lock.
  NativeStack native;
  if (native_stacks.load(std::memory_order_relaxed)) native.capture();
  in_window([&](OpenWindow& window) {
    origin.tid = current_tid();
    origin.generation = shared->generation;
    if (window.has_table_room()) {
      origin.stack = in_this_generation(
          window.stacks.intern_current(window.tables, native.frames(), time));
    }
    if (correlation) {
      window.launches.add({*correlation, origin.stack, origin.tid, of_graph});
    }
  });
  return origin;
}

void add_correlation(const Origin& origin, std::uint32_t correlation) {
  in_window([&](OpenWindow& window) {
    if (origin.generation < shared->first_generation) return;
    window.launches.add(
        {correlation, stack_of(origin), origin.tid, origin.of_graph});
  });
}

void note_graph_node(const Origin& origin, graphs::GraphNodeId node) noexcept {
  in_window([&](OpenWindow& window) {
    if (origin.generation != shared->generation || origin.stack == 0) return;
    graphs::note_stack(node, window.tables, origin.stack >> 1);
  });
}

void end_call(const Origin& origin, EventType::Kind kind, const char* name,
              Nanos start, std::uint32_t correlation) {
  const Nanos end = now();
  in_window([&](OpenWindow& window) {
    if (origin.generation < shared->first_generation) return;
    if (!window.admit_host_event()) return;
    std::uint32_t& type = window.call_types[name];
    if (type == 0) {
      type = window.tables.type(
          {.kind = kind, .name = window.tables.string(name)});
    }
    window.batch.events.push_back({.type = type,
                                   .stack = stack_of(origin),
                                   .tid = origin.tid,
                                   .start = start,
                                   .end = end,
                                   .id = correlation});
  });
}

void add_gpu_records(std::span<const GpuRecord> records) {
  in_window([&](OpenWindow& window) {
    for (const GpuRecord& record : records) {
      if (!window.has_room()) {
        ++window.batch.dropped_gpu;
        continue;
      }
      EventType type = record.type;
      type.name = window.tables.string(record.name);
      Event event{.type = window.tables.type(type),
                  .on_gpu = true,
                  .start = static_cast<Nanos>(record.start),
                  .end = static_cast<Nanos>(record.end),
                  .id = record.correlations[0],
                  .amount = record.bytes};
      for (const std::uint32_t correlation : record.correlations) {
        const auto* launch =
            correlation == 0 ? nullptr : window.launches.find(correlation);
        // Until 13.1, a graph's nodes can have wrong ids after the first
        // window.
        if (launch == nullptr || (type.graph != 0 && launch->of_graph == 0)) {
          continue;
        }
        event.stack = launch->stack;
        event.tid = launch->tid;
        event.id = correlation;
        break;
      }
      if (record.node.id != 0) {
        event.stack = stack_of_node(window, record, event.stack);
      }
      event.id = record.address.value_or(event.id);
      window.batch.events.push_back(event);
    }
  });
}

void count_dropped_gpu(std::uint64_t count) {
  in_window([&](OpenWindow& window) { window.batch.dropped_gpu += count; });
}

void count_unfinished_gpu(std::uint64_t count) {
  in_window([&](OpenWindow& window) { window.batch.unfinished_gpu += count; });
}

}  // namespace gpuprof::agent::journal
