#include "agent/journal/journal.h"

#include <atomic>
#include <memory>
#include <mutex>
#include <utility>

#include "agent/graphs/notes.h"
#include "agent/journal/launch_ring.h"
#include "agent/process/agent_code.h"
#include "agent/stacks/call_stacks.h"
#include "agent/stacks/native_stack.h"
#include "lib/capture/markers.h"
#include "lib/capture/pools.h"

namespace gpuprof::agent::journal {
namespace {

// A fifth of a second at 500,000 events a second. There are two such buffers.
constexpr std::size_t kMaxEvents = 96 << 10;
// The pool "host" may go on into this much more. It samples less and less while
// the journal is not drained, so it has no need to drop events.
constexpr std::size_t kEventCapacity = kMaxEvents + (8 << 10);
constexpr std::size_t kMaxLaunches = 256 << 10;
constexpr std::size_t kMaxDevices = 256;  // In one batch.
constexpr std::size_t kMaxNotices = 256;
constexpr std::size_t kMaxQueuedCollectives = 16 << 10;
// Past this size the tables start anew, as soon as they have been sent.
constexpr std::size_t kTableBytes = 3 << 20;
// Past this one, events are dropped until then.
constexpr std::size_t kMaxTableBytes = 4 << 20;
// Each operator of each module has stacks of its own, in forward and in
// backward, and a new generation unties the step that it cuts.
constexpr std::size_t kTableFactorWithModules = 3;

// One allocator on one device.
struct Pool {
  std::array<std::uint32_t, EventType::kKindCount> types = {};  // By kind.
  // What the daemon can work out from the events so far.
  std::optional<std::uint64_t> allocated;
  std::uint64_t reserved = 0;
};

struct OpenWindow {
  explicit OpenWindow(const Request& request)
      : stacks(request),
        replays({.operators = request.operators, .shapes = request.shapes}) {
    batch.events.reserve(kEventCapacity);
  }

  std::size_t table_factor() const {
    return stacks.has_met_modules() ? kTableFactorWithModules : 1;
  }
  bool has_table_room() const {
    return tables.bytes() < table_factor() * kMaxTableBytes;
  }
  bool has_room(std::size_t events = 1) const {
    return batch.events.size() + events <= kMaxEvents && has_table_room();
  }

  Tables tables;
  CallStacks stacks;
  graphs::ReplayStacks replays;
  std::unordered_map<const char*, std::uint32_t> call_types;
  std::array<std::uint32_t, 3> operator_types =
      {};                       // By where their FLOPs ran.
  std::array<Pool, 129> pools;  // The CPU's, then by device.
  Pool host;
  LaunchRing launches{kMaxLaunches};
  std::unordered_map<const void*, CollectiveWork> queued_collectives;
  Batch batch;
};

// Never destroyed: hooks run until the process is gone.
struct Shared {
  std::mutex mutex;
  std::unique_ptr<OpenWindow> window;
  std::uint32_t generation = 0;
  std::uint32_t first_generation = 0;  // Of this window.
};

Shared* shared = nullptr;
std::atomic<Nanos> window_start = 0;  // Zero outside a window.
std::atomic<bool> native_stacks = false;

template <typename Action>
void in_window(Action action) noexcept {
  if (!is_open()) return;
  const AgentCode agent_code;
  const std::lock_guard lock(shared->mutex);
  if (!shared->window) return;
  try {
    action(*shared->window);
  } catch (const std::exception&) {
    // Out of memory. The tables may now be out of step, so nothing more is safe
    // to send, and the agent's thread ends the window.
    shared->window.reset();
    window_start = 0;
  }
}

std::uint32_t in_this_generation(std::uint32_t stack) {
  return stack == 0 ? 0 : stack << 1 | (shared->generation & 1);
}

// The daemon keeps the tables of two generations.
std::uint32_t stack_of(const Origin& origin) {
  return shared->generation - origin.generation <= 1 ? origin.stack : 0;
}

void begin_generation(OpenWindow& window) {
  ++shared->generation;
  const Tables old = std::exchange(window.tables, {});
  window.stacks.forget();
  window.replays.forget();
  window.call_types.clear();
  window.operator_types = {};
  for (Pool& pool : window.pools) pool.types = {};
  window.host.types = {};
  graphs::StackCopier copier({});
  for (LaunchRing::Launch& launch : window.launches.all()) {
    if ((launch.stack & 1) == (shared->generation & 1)) {
      launch.stack = 0;
    } else if (launch.of_graph != 0 &&
               window.tables.bytes() < kTableBytes / 4) {
      // The stacks of its nodes are yet to be put on top.
      launch.stack = in_this_generation(
          copier.copy(old, launch.stack >> 1, window.tables));
    }
  }
}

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

void add_operator(OpenWindow& window, Event event, bool is_on_gpu) {
  if (!window.has_room()) {
    ++window.batch.dropped_host;
    return;
  }
  constexpr std::array kPlaces = {std::string_view(), capture::kCpuPool,
                                  capture::kCudaPool};
  const std::size_t place = event.amount == 0 ? 0 : is_on_gpu ? 2 : 1;
  std::uint32_t& type = window.operator_types[place];
  if (type == 0) {
    type = window.tables.type({.kind = EventType::kOperator,
                               .name = window.tables.string(kPlaces[place])});
  }
  event.type = type;
  window.batch.events.push_back(event);
}

}  // namespace

void open(const Request& request) {
  if (shared == nullptr) shared = new Shared;
  auto window = std::make_unique<OpenWindow>(request);
  if (request.native_stacks) prepare_native_stacks();
  native_stacks = request.native_stacks;
  const std::lock_guard lock(shared->mutex);
  shared->window = std::move(window);
  shared->first_generation = ++shared->generation;
  window_start = now();
}

void take(Batch& batch) {
  batch.events.clear();
  batch.events.reserve(kEventCapacity);
  Batch empty;
  empty.events = std::move(batch.events);
  batch = {};
  in_window([&](OpenWindow& window) {
    batch = std::exchange(window.batch, std::move(empty));
    batch.generation = shared->generation;
    batch.definitions = window.tables.take_new();
    // Send the totals again in each batch, since a capture may join at any.
    for (Pool& pool : window.pools) pool.allocated.reset();
    if (window.tables.bytes() > window.table_factor() * kTableBytes) {
      begin_generation(window);
    }
  });
}

void close() {
  if (shared == nullptr) return;
  window_start = 0;
  std::unique_ptr<OpenWindow> window;
  const std::lock_guard lock(shared->mutex);
  window = std::move(shared->window);
}

void abandon() {
  window_start = 0;
  shared = nullptr;
}

Nanos opened_at() { return window_start.load(std::memory_order_acquire); }
bool is_open() { return opened_at() != 0; }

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
    if (!window.has_room()) {
      ++window.batch.dropped_host;
      return;
    }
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

void end_operator(const EndedOperator& ended) noexcept {
  const Nanos end = now();
  in_window([&](OpenWindow& window) {
    CallStacks& stacks = window.stacks;
    const bool has_room = window.has_table_room();
    if (has_room) {
      stacks.note_forward(window.tables, ended.first_node, ended.end_of_nodes,
                          end);
    }
    if (ended.start < opened_at() ||
        (ended.only_if_tied && !stacks.is_tied_to_forward())) {
      return;
    }
    const std::uint32_t stack =
        has_room ? stacks.intern_current(window.tables, {}, end) : 0;
    add_operator(window,
                 {.stack = in_this_generation(stack),
                  .tid = current_tid(),
                  .start = ended.start,
                  .end = end,
                  .amount = ended.flops},
                 ended.is_on_gpu);
  });
}

Origin begin_range() noexcept {
  Origin origin;
  in_window([&](OpenWindow& window) {
    origin.tid = current_tid();
    origin.generation = shared->generation;
    if (window.has_table_room()) {
      origin.stack =
          in_this_generation(window.stacks.intern_range(window.tables, now()));
    }
  });
  return origin;
}

void end_range(const Origin& origin, Nanos start) noexcept {
  const Nanos end = now();
  in_window([&](OpenWindow& window) {
    if (origin.generation < shared->first_generation) return;
    add_operator(window,
                 {.stack = stack_of(origin),
                  .tid = origin.tid,
                  .start = start,
                  .end = end},
                 false);
  });
}

void add_collective(std::string_view name,
                    const CollectiveCall& call) noexcept {
  const Nanos end = now();
  in_window([&](OpenWindow& window) {
    if (call.start < opened_at()) return;
    if (!window.has_room()) {
      ++window.batch.dropped_host;
      return;
    }
    Tables& tables = window.tables;
    window.batch.events.push_back(
        {.type = tables.type(
             {.kind = EventType::kCollective,
              .name = tables.string(name),
              .group = tables.string(call.group),
              .group_description = tables.string(call.group_description),
              .dtype = tables.string(call.dtype),
              .peer = call.peer,
              .has_kernels = call.has_kernels ? 1U : 0U}),
         .stack =
             in_this_generation(window.stacks.intern_current(tables, {}, end)),
         .tid = current_tid(),
         .start = call.start,
         .end = end,
         .id = call.sequence,
         .amount = call.bytes});
  });
}

void expect_collective_work(const void* range, Nanos called) noexcept {
  in_window([&](OpenWindow& window) {
    if (window.queued_collectives.size() < kMaxQueuedCollectives) {
      window.queued_collectives[range] = {current_tid(), called};
    }
  });
}

std::optional<CollectiveWork> begin_collective_work(
    const void* range) noexcept {
  std::optional<CollectiveWork> work;
  in_window([&](OpenWindow& window) {
    if (const auto entry = window.queued_collectives.extract(range)) {
      work = entry.mapped();
    }
  });
  return work;
}

void end_collective_work(const CollectiveWork& work, Nanos start) noexcept {
  const Nanos end = now();
  in_window([&](OpenWindow& window) {
    if (work.called < opened_at()) return;
    if (!window.has_room()) {
      ++window.batch.dropped_host;
      return;
    }
    window.batch.events.push_back(
        {.type = window.tables.type({.kind = EventType::kCollectiveWork}),
         .tid = work.tid,
         .start = work.called,
         .end = end,
         .amount = static_cast<std::uint64_t>(start - work.called)});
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

void add_memory(const MemoryRecord& record) noexcept {
  if (!is_open()) return;
  NativeStack native;
  if (native_stacks.load(std::memory_order_relaxed)) native.capture();
  in_window([&](OpenWindow& window) {
    // Python frees everything as it ends, which would hide what the job held.
    if (window.stacks.is_finalizing()) return;
    const bool on_cpu = record.device < 0;
    Pool& pool = window.pools[on_cpu ? 0 : 1 + record.device];
    if (!window.has_room(2)) {
      ++window.batch.dropped_host;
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

void count_dropped_gpu(std::uint64_t count) {
  in_window([&](OpenWindow& window) { window.batch.dropped_gpu += count; });
}

void count_unfinished_gpu(std::uint64_t count) {
  in_window([&](OpenWindow& window) { window.batch.unfinished_gpu += count; });
}

void add_range(std::span<const std::string> names, Nanos start, Nanos end,
               Nanos self) {
  in_window([&](OpenWindow& window) {
    if (!window.has_room()) {
      ++window.batch.dropped_host;
      return;
    }
    Tables& tables = window.tables;
    std::uint32_t stack = 0;
    std::uint32_t name = 0;
    for (const std::string& text : names) {
      name = tables.string(text);
      stack = tables.stack(stack, {.kind = Frame::kRange, .name = name});
    }
    window.batch.events.push_back(
        {.type = tables.type({.kind = EventType::kRange, .name = name}),
         .stack = in_this_generation(stack),
         .tid = current_tid(),
         .start = start,
         .end = end,
         .amount = static_cast<std::uint64_t>(self)});
  });
}

void add_device(Device device) {
  in_window([&](OpenWindow& window) {
    auto& devices = window.batch.devices;
    if (devices.size() < kMaxDevices) devices.push_back(std::move(device));
  });
}

void notify(Notice notice) {
  in_window([&](OpenWindow& window) {
    auto& notices = window.batch.notices;
    if (notices.size() < kMaxNotices) notices.push_back(std::move(notice));
  });
}

}  // namespace gpuprof::agent::journal
