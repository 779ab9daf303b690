// The journal's state, for this folder alone. Any thread may use it, under the
// one lock that in_window() takes.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "agent/graphs/notes.h"
#include "agent/journal/journal.h"
#include "agent/journal/launch_ring.h"
#include "agent/process/agent_code.h"
#include "agent/stacks/call_stacks.h"

namespace gpuprof::agent::journal {

// A fifth of a second at 500,000 events a second. There are two such buffers.
inline constexpr std::size_t kMaxEvents = 96 << 10;
// The pool "host" may go on into this much more. It samples less and less while
// the journal is not drained, so it has no need to drop events.
inline constexpr std::size_t kEventCapacity = kMaxEvents + (8 << 10);
inline constexpr std::size_t kMaxLaunches = 256 << 10;
// Past this size the tables start anew, as soon as they have been sent.
inline constexpr std::size_t kTableBytes = 3 << 20;
// Past this one, events are dropped until then.
inline constexpr std::size_t kMaxTableBytes = 4 << 20;
// Each operator of each module has stacks of its own, in forward and in
// backward, and a new generation unties the step that it cuts.
inline constexpr std::size_t kTableFactorWithModules = 3;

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
  // Whether a host event, which takes up to `events` places, can be added.
  // Otherwise it is counted as dropped.
  [[nodiscard]] bool admit_host_event(std::size_t events = 1) {
    if (has_room(events)) return true;
    ++batch.dropped_host;
    return false;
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

inline constinit Shared* shared = nullptr;
// Zero outside a window.
inline constinit std::atomic<Nanos> window_start = 0;
inline constinit std::atomic<bool> native_stacks = false;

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

inline std::uint32_t in_this_generation(std::uint32_t stack) {
  return stack == 0 ? 0 : stack << 1 | (shared->generation & 1);
}

// The daemon keeps the tables of two generations.
inline std::uint32_t stack_of(const Origin& origin) {
  return shared->generation - origin.generation <= 1 ? origin.stack : 0;
}

}  // namespace gpuprof::agent::journal
