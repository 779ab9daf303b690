#include "daemon/agents/stream/agent_history.h"

#include <algorithm>
#include <utility>

#include "lib/capture/events.h"
#include "lib/capture/tables.h"

namespace gpuprof::agents {
namespace {

using Type = v1::EventType;

// Several times the size at which an agent starts a new generation.
constexpr std::size_t kMaxGenerationBytes = 16 << 20;
constexpr std::size_t kEntryOverhead = 64;
// These two bound the devices, and the notices, that are kept.
constexpr int kMaxRecords = 256;
constexpr std::size_t kMaxRecordBytes = 4096;
constexpr int kMaxNativeFrames = 256;

template <typename Records>
void keep_records(const Records& fresh, Records& kept) {
  for (const auto& record : fresh) {
    if (kept.size() < kMaxRecords && record.ByteSizeLong() < kMaxRecordBytes) {
      *kept.Add() = record;
    }
  }
}

}  // namespace

void AgentHistory::add(const v1::AgentBatch& batch) {
  keep_records(batch.devices(), *devices_and_notices_.mutable_devices());
  keep_records(batch.notices(), *devices_and_notices_.mutable_notices());
  if (!batch.has_events() && batch.generation() == 0) return;
  add_tables(batch);
  add_progress(batch.events());
}

void AgentHistory::add_progress(const v1::Events& events) {
  for (const capture::Event& event : capture::EventReader(events)) {
    const Type::Kind kind = kind_of(event);
    if (capture::is_gpu_work(kind)) {
      progress_.last_work = std::max(progress_.last_work, event.start);
      progress_.work_id = std::max(progress_.work_id, event.id);
    } else {
      progress_.last_call = std::max(progress_.last_call, event.start);
    }
    if (kind == Type::LAUNCH) {
      progress_.launch_id = std::max(progress_.launch_id, event.id);
    }
  }
}

void AgentHistory::add_tables(const v1::AgentBatch& batch) {
  current_ = batch.generation();
  Generation& generation = generations_[current_ % 2];
  if (generation.tables.generation() != current_) generation = {};
  generation.tables.set_generation(current_);
  v1::AgentBatch fresh;
  capture::append_tables(batch, fresh);
  const auto& types = batch.events().types();
  if (!types.empty()) *fresh.mutable_events()->mutable_types() = types;
  generation.bytes += fresh.ByteSizeLong() +
                      kEntryOverhead * (fresh.strings_size() +
                                        fresh.frames_size() + types.size());
  if (generation.bytes <= kMaxGenerationBytes) {
    generation.tables.MergeFrom(fresh);
  }
}

std::vector<v1::AgentBatch> AgentHistory::replay() const {
  return {generations_[(current_ + 1) % 2].tables,
          generations_[current_ % 2].tables, devices_and_notices_};
}

Type::Kind AgentHistory::kind_of(const capture::Event& event) const {
  const auto& types = generations_[current_ % 2].tables.events().types();
  return event.type >= 1 && std::cmp_less_equal(event.type, types.size())
             ? types[static_cast<int>(event.type - 1)].kind()
             : Type::KIND_UNSPECIFIED;
}

std::uint32_t AgentHistory::python_part(std::uint32_t stack) const {
  const std::uint32_t id = capture::without_native_top(
      generations_[stack % 2].tables, stack / 2, kMaxNativeFrames);
  // An empty stack would say that the launch was not seen.
  return id == 0 ? stack : id * 2 + stack % 2;
}

void AgentHistory::narrow(v1::AgentBatch& batch,
                          const EventFilter& filter) const {
  if (filter == EventFilter{} || !batch.has_events() ||
      !capture::has_even_columns(batch.events())) {
    return;
  }
  v1::Events& events = *batch.mutable_events();

  // The totals of PyTorch's allocator come once a batch, with its first event.
  // So its events from just before the window stay, if any are inside.
  bool memory_is_inside = false;
  for (const capture::Event& event : capture::EventReader(events)) {
    memory_is_inside =
        capture::is_memory_event(kind_of(event)) && event.start >= filter.from;
    if (memory_is_inside) break;
  }

  capture::filter_events(events, [&](capture::Event& event) {
    const bool is_wanted = capture::is_memory_event(kind_of(event))
                               ? memory_is_inside && !filter.without_memory
                               : event.end() >= filter.from;
    if (!is_wanted || event.start > filter.to) return false;
    if (filter.without_native_stacks) event.stack = python_part(event.stack);
    return true;
  });
}

void AgentHistory::drop_events(v1::AgentBatch& batch) const {
  if (!batch.has_events()) return;
  v1::Events& events = *batch.mutable_events();
  const v1::Events dropped = capture::take_columns(events);
  for (const capture::Event& event : capture::EventReader(dropped)) {
    if (capture::is_gpu_work(kind_of(event))) {
      events.set_dropped_gpu(events.dropped_gpu() + 1);
    } else {
      events.set_dropped_host(events.dropped_host() + 1);
    }
  }
}

}  // namespace gpuprof::agents
