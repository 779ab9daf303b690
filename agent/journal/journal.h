// Where the hooks write, and from where the agent's thread sends. A hook never
// waits for the daemon: what does not fit is dropped and counted. Nothing here
// calls CUDA or takes the GIL, so any lock may be held around it.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "agent/data/batch.h"
#include "agent/graphs/node.h"
#include "agent/stacks/scopes.h"

namespace gpuprof::agent::journal {

// Who made a call.
struct Origin {
  std::uint32_t stack = 0;
  std::uint32_t tid = 0;
  std::uint32_t generation = 0;
  bool of_graph = false;
};

struct GpuRecord {
  EventType type;  // Without its name.
  std::string_view name;
  std::array<std::uint32_t, 2> correlations =
      {};  // Either may be the launch's.
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::uint64_t bytes = 0;
  std::optional<Address> address = {};  // Of an allocation or a free.
  graphs::ReplayedNode node = {};
};

// From PyTorch's allocators. Only the CUDA one has a device and totals.
struct MemoryRecord {
  EventType::Kind kind = EventType::kAllocation;
  int device = -1;
  Address address = 0;
  std::uint64_t size = 0;
  std::uint64_t allocated = 0;
  std::uint64_t reserved = 0;
};

// The innermost of the calling thread's scopes, as it ends.
struct EndedOperator {
  Nanos start = 0;  // Zero if it is no event.
  bool only_if_tied = false;
  std::uint64_t flops = 0;
  bool is_on_gpu = false;
  // The nodes of autograd that were made while it ran.
  NodeId first_node = {};
  std::uint64_t end_of_nodes = 0;
};

// The innermost of the calling thread's scopes is its operator.
struct CollectiveCall {
  Nanos start = 0;
  std::string_view group = {};
  std::string_view group_description = {};
  std::string_view dtype = {};
  std::uint64_t sequence = 0;
  std::uint64_t bytes = 0;
  std::uint32_t peer = 0;  // From 1.
  bool has_kernels = false;
};

// Leads from a collective's work, on a backend's thread, back to its call.
struct CollectiveWork {
  std::uint32_t tid = 0;
  Nanos called = 0;
};

// For the agent's thread. Between windows, agent/graph_hooks opens it too.
void open(const Request& request);
void take(Batch& batch);  // Reuses the room for events that `batch` has.
void close();

// In a forked child, where another thread may have held the lock.
void abandon();

// The rest do nothing outside a window.
bool is_open();
Nanos opened_at();

// Walks the calling thread's stack. Work with that correlation id will have it.
Origin begin_call(Nanos time, std::optional<std::uint32_t> correlation,
                  bool of_graph);
void add_correlation(const Origin& origin, std::uint32_t correlation);
// That call has added this node to a CUDA graph.
void note_graph_node(const Origin& origin, graphs::GraphNodeId node) noexcept;
// `name` must stay where it is for ever.
void end_call(const Origin& origin, EventType::Kind kind, const char* name,
              Nanos start, std::uint32_t correlation);

void end_operator(const EndedOperator& ended) noexcept;
// The innermost of the calling thread's scopes, as it begins. Any thread may
// end it.
Origin begin_range() noexcept;
void end_range(const Origin& origin, Nanos start) noexcept;

void add_collective(std::string_view name, const CollectiveCall& call) noexcept;
// `range` will be open while that call's work is done, on whichever thread.
void expect_collective_work(const void* range, Nanos called) noexcept;
std::optional<CollectiveWork> begin_collective_work(const void* range) noexcept;
void end_collective_work(const CollectiveWork& work, Nanos start) noexcept;

void add_gpu_records(std::span<const GpuRecord> records);
void count_dropped_gpu(std::uint64_t count);
void count_unfinished_gpu(std::uint64_t count);

// Walks the calling thread's stack.
void add_memory(const MemoryRecord& record) noexcept;
// An event of the pool "host". It walks the stack only for an allocation, since
// Python frees the parts of a frame while that is still linked.
void add_host_memory(EventType::Kind kind, std::uint64_t id,
                     std::uint64_t amount) noexcept;

// `names` ends with the range itself.
void add_range(std::span<const std::string> names, Nanos start, Nanos end,
               Nanos self);
void add_device(Device device);
void notify(Notice notice);

}  // namespace gpuprof::agent::journal
