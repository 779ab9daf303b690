#include "daemon/agents/stream/agent_history.h"

#include <algorithm>
#include <utility>

#include "lib/capture/events.h"

namespace gpuprof::agents {
namespace {

using Type = v1::EventType;

// Several times what an agent allows itself.
constexpr std::size_t kMaxGenerationBytes = 16 << 20;
constexpr std::size_t kEntryOverhead = 64;
constexpr int kMaxRemarks = 256;
constexpr std::size_t kLongestRemark = 4096;
constexpr int kMaxNativeFrames = 256;

bool is_of_memory(const Type& type) { return type.kind() >= Type::ALLOCATION; }

bool is_on_gpu(const Type& type) { return type.kind() <= Type::MEMSET; }

template <typename Remarks>
void keep_remarks(const Remarks& fresh, Remarks& kept) {
  for (const auto& remark : fresh) {
    if (kept.size() < kMaxRemarks && remark.ByteSizeLong() < kLongestRemark) {
      *kept.Add() = remark;
    }
  }
}

void keep_first(v1::Events& events, int count) {
  events.mutable_type()->Truncate(count);
  events.mutable_stack()->Truncate(count);
  events.mutable_tid()->Truncate(count);
  events.mutable_start_delta()->Truncate(count);
  events.mutable_duration_ns()->Truncate(count);
  events.mutable_id_delta()->Truncate(count);
  events.mutable_amount()->Truncate(count);
}

// Unsigned, so that absurd values wrap around.
std::int64_t step(std::uint64_t& last, std::uint64_t value) {
  return static_cast<std::int64_t>(value - std::exchange(last, value));
}

}  // namespace

void AgentHistory::add(const v1::AgentBatch& batch) {
  keep_remarks(batch.devices(), *remarks_.mutable_devices());
  keep_remarks(batch.notices(), *remarks_.mutable_notices());
  if (!batch.has_events() && batch.generation() == 0) return;
  add_tables(batch);
  if (capture::has_even_columns(batch.events())) add_progress(batch.events());
}

void AgentHistory::add_progress(const v1::Events& events) {
  std::uint64_t start = 0;
  std::uint64_t id = 0;
  for (int i = 0; i < events.type_size(); ++i) {
    start += events.start_delta(i);
    id += events.id_delta(i);
    const Type& type = type_at(events.type(i));
    Nanos& last = is_on_gpu(type) ? progress_.last_work : progress_.last_call;
    last = std::max(last, static_cast<Nanos>(start));
    if (is_on_gpu(type)) {
      progress_.work_id = std::max(progress_.work_id, id);
    } else if (type.kind() == Type::LAUNCH) {
      progress_.launch_id = std::max(progress_.launch_id, id);
    }
  }
}

void AgentHistory::add_tables(const v1::AgentBatch& batch) {
  current_ = batch.generation();
  Generation& generation = generations_[current_ % 2];
  if (generation.tables.generation() != current_) generation = {};
  generation.tables.set_generation(current_);
  v1::AgentBatch fresh;
  *fresh.mutable_strings() = batch.strings();
  *fresh.mutable_frames() = batch.frames();
  *fresh.mutable_stack_parents() = batch.stack_parents();
  *fresh.mutable_stack_frames() = batch.stack_frames();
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
          generations_[current_ % 2].tables, remarks_};
}

const Type& AgentHistory::type_at(std::uint32_t index) const {
  const auto& types = generations_[current_ % 2].tables.events().types();
  return index >= 1 && std::cmp_less_equal(index, types.size())
             ? types[static_cast<int>(index - 1)]
             : Type::default_instance();
}

std::uint32_t AgentHistory::python_part(std::uint32_t stack) const {
  const v1::AgentBatch& tables = generations_[stack % 2].tables;
  const auto holds = [](std::uint32_t id, int size) {
    return id >= 1 && std::cmp_less_equal(id, size);
  };
  std::uint32_t id = stack / 2;
  for (int i = 0; i < kMaxNativeFrames; ++i) {
    if (!holds(id, std::min(tables.stack_frames_size(),
                            tables.stack_parents_size()))) {
      break;
    }
    const std::uint32_t frame = tables.stack_frames(static_cast<int>(id - 1));
    if (!holds(frame, tables.frames_size()) ||
        tables.frames(static_cast<int>(frame - 1)).kind() !=
            v1::Frame::NATIVE) {
      break;
    }
    id = tables.stack_parents(static_cast<int>(id - 1));
  }
  // An empty stack would say that the launch was not seen.
  return id == 0 ? stack : id * 2 + stack % 2;
}

void AgentHistory::narrow(v1::AgentBatch& batch,
                          const Interest& interest) const {
  if (interest == Interest{} || !batch.has_events() ||
      !capture::has_even_columns(batch.events())) {
    return;
  }
  v1::Events& events = *batch.mutable_events();
  const int count = events.type_size();

  // The totals of PyTorch's allocator come once a batch, with its first event.
  // So its events from just before the window stay, if any are inside.
  bool memory_is_inside = false;
  std::uint64_t start = 0;
  for (int i = 0; i < count && !memory_is_inside; ++i) {
    start += events.start_delta(i);
    memory_is_inside = is_of_memory(type_at(events.type(i))) &&
                       static_cast<Nanos>(start) >= interest.from;
  }

  start = 0;
  std::uint64_t id = 0;
  std::uint64_t kept_start = 0;
  std::uint64_t kept_id = 0;
  int kept = 0;
  for (int i = 0; i < count; ++i) {
    start += events.start_delta(i);
    id += events.id_delta(i);
    const bool is_wanted =
        is_of_memory(type_at(events.type(i)))
            ? memory_is_inside && !interest.without_memory
            : static_cast<Nanos>(start + events.duration_ns(i)) >=
                  interest.from;
    if (!is_wanted || static_cast<Nanos>(start) > interest.to) continue;
    events.set_type(kept, events.type(i));
    events.set_stack(kept, interest.without_native_frames
                               ? python_part(events.stack(i))
                               : events.stack(i));
    events.set_tid(kept, events.tid(i));
    events.set_start_delta(kept, step(kept_start, start));
    events.set_duration_ns(kept, events.duration_ns(i));
    events.set_id_delta(kept, step(kept_id, id));
    events.set_amount(kept, events.amount(i));
    ++kept;
  }
  keep_first(events, kept);
}

void AgentHistory::drop_events(v1::AgentBatch& batch) const {
  if (batch.events().type().empty()) return;
  v1::Events& events = *batch.mutable_events();
  const auto on_gpu = std::ranges::count_if(
      events.type(),
      [this](std::uint32_t index) { return is_on_gpu(type_at(index)); });
  // A new message, since a shortened one keeps its memory.
  v1::Events rest;
  rest.mutable_types()->Swap(events.mutable_types());
  rest.set_dropped_gpu(events.dropped_gpu() + on_gpu);
  rest.set_dropped_host(events.dropped_host() + events.type_size() - on_gpu);
  rest.set_unfinished_gpu(events.unfinished_gpu());
  events.Swap(&rest);
}

}  // namespace gpuprof::agents
