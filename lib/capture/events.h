// Reads and writes the columns of v1::Events, in a chunk or an agent's batch.
#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <utility>

#include "lib/os/clock.h"
#include "proto/capture.pb.h"

namespace gpuprof::capture {

enum class EventCategory {
  kUnknown,  // Unspecified, or added by a later release.
  kGpuWork,
  kCall,  // Of CUDA, on the host.
  kRange,
  kMemory,  // An allocator's event.
  kOperator,
  kCollective,
};

constexpr EventCategory category_of(v1::EventType::Kind kind) {
  switch (kind) {
    case v1::EventType::KERNEL:
    case v1::EventType::COPY:
    case v1::EventType::MEMSET:
      return EventCategory::kGpuWork;
    case v1::EventType::LAUNCH:
    case v1::EventType::SYNC:
    case v1::EventType::MEMORY_CALL:
      return EventCategory::kCall;
    case v1::EventType::RANGE:
      return EventCategory::kRange;
    case v1::EventType::OPERATOR:
      return EventCategory::kOperator;
    case v1::EventType::COLLECTIVE:
    case v1::EventType::COLLECTIVE_WORK:
      return EventCategory::kCollective;
    case v1::EventType::ALLOCATION:
    case v1::EventType::FREE:
    case v1::EventType::OUT_OF_MEMORY:
    case v1::EventType::TOTALS:
    case v1::EventType::SAMPLED_ALLOCATION:
    case v1::EventType::SAMPLED_FREE:
    case v1::EventType::GRAPH_NODE:
    case v1::EventType::PROCESS_SIZE:
      return EventCategory::kMemory;
    // No `default`, so that the compiler reports a kind that is missing here.
    case v1::EventType::KIND_UNSPECIFIED:
    case v1::EventType_Kind_EventType_Kind_INT_MIN_SENTINEL_DO_NOT_USE_:
    case v1::EventType_Kind_EventType_Kind_INT_MAX_SENTINEL_DO_NOT_USE_:
      break;
  }
  return EventCategory::kUnknown;
}

constexpr bool is_gpu_work(v1::EventType::Kind kind) {
  return category_of(kind) == EventCategory::kGpuWork;
}

constexpr bool is_memory_event(v1::EventType::Kind kind) {
  return category_of(kind) == EventCategory::kMemory;
}

// What a job asked of an allocator whose every call is recorded.
constexpr bool is_exact_request(v1::EventType::Kind kind) {
  return kind == v1::EventType::ALLOCATION || kind == v1::EventType::FREE ||
         kind == v1::EventType::OUT_OF_MEMORY;
}

// The highest of the ids of strings that it refers to.
inline std::uint32_t last_string_of(const v1::EventType& type) {
  return std::max(
      {type.name(), type.group(), type.group_description(), type.dtype()});
}

// One row of the columns, with the deltas added up. capture.proto says what
// each field means.
struct Event {
  std::uint32_t type = 0;
  std::uint32_t stack = 0;
  std::uint32_t tid = 0;
  Nanos start = 0;
  std::uint64_t duration = 0;
  std::uint64_t id = 0;
  std::uint64_t amount = 0;

  bool operator==(const Event&) const = default;

  // These wrap around, since the times may be damaged or forged.
  Nanos end() const { return static_cast<Nanos>(start + duration); }
  void shift(std::uint64_t offset) {
    start = static_cast<Nanos>(start + offset);
  }
};

inline bool has_even_columns(const v1::Events& events) {
  const int size = events.type_size();
  return events.stack_size() == size && events.tid_size() == size &&
         events.start_delta_size() == size &&
         events.duration_ns_size() == size && events.id_delta_size() == size &&
         events.amount_size() == size;
}

// For `for (const Event& event : EventReader(events))`. Columns of unequal
// lengths are read as empty.
class EventReader {
 public:
  explicit EventReader(const v1::Events& events)
      : events_(&events),
        size_(has_even_columns(events) ? events.type_size() : 0) {
    decode();
  }

  EventReader begin() const { return *this; }
  static std::default_sentinel_t end() { return {}; }
  bool operator==(std::default_sentinel_t) const { return row_ == size_; }
  const Event& operator*() const { return event_; }
  void operator++() {
    ++row_;
    decode();
  }

 private:
  void decode() {
    if (row_ == size_) return;
    event_.type = events_->type(row_);
    event_.stack = events_->stack(row_);
    event_.tid = events_->tid(row_);
    event_.shift(events_->start_delta(row_));
    event_.duration = events_->duration_ns(row_);
    event_.id += events_->id_delta(row_);
    event_.amount = events_->amount(row_);
  }

  const v1::Events* events_;
  int size_;
  int row_ = 0;
  Event event_;
};

// Appends rows to columns, which must be empty at first.
class EventWriter {
 public:
  explicit EventWriter(v1::Events& events) : events_(&events) {}

  // For the fields that are not columns.
  v1::Events& message() const { return *events_; }

  void add(const Event& event) {
    events_->add_type(event.type);
    events_->add_stack(event.stack);
    events_->add_tid(event.tid);
    events_->add_start_delta(delta(last_start_, event.start));
    events_->add_duration_ns(event.duration);
    events_->add_id_delta(delta(last_id_, event.id));
    events_->add_amount(event.amount);
  }

 private:
  static std::int64_t delta(std::uint64_t& last, std::uint64_t value) {
    return static_cast<std::int64_t>(value - std::exchange(last, value));
  }

  v1::Events* events_;
  std::uint64_t last_start_ = 0;
  std::uint64_t last_id_ = 0;
};

// Moves the columns out of `events`, with their memory. The process, the types
// and the counts of losses stay.
inline v1::Events take_columns(v1::Events& events) {
  v1::Events columns;
  columns.mutable_type()->Swap(events.mutable_type());
  columns.mutable_stack()->Swap(events.mutable_stack());
  columns.mutable_tid()->Swap(events.mutable_tid());
  columns.mutable_start_delta()->Swap(events.mutable_start_delta());
  columns.mutable_duration_ns()->Swap(events.mutable_duration_ns());
  columns.mutable_id_delta()->Swap(events.mutable_id_delta());
  columns.mutable_amount()->Swap(events.mutable_amount());
  return columns;
}

// Keeps the events for which `keep(Event&)` is true. It may change them.
template <typename Keep>
void filter_events(v1::Events& events, Keep keep) {
  const v1::Events all = take_columns(events);
  EventWriter writer(events);
  for (Event event : EventReader(all)) {
    if (keep(event)) writer.add(event);
  }
}

}  // namespace gpuprof::capture
