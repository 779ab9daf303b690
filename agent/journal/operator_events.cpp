// Operators, ranges and collectives.
#include "agent/journal/open_window.h"
#include "lib/capture/pools.h"

namespace gpuprof::agent::journal {
namespace {

constexpr std::size_t kMaxQueuedCollectives = 16 << 10;

void add_operator(OpenWindow& window, Event event, bool is_on_gpu) {
  if (!window.admit_host_event()) return;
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

void add_range(std::span<const std::string> names, Nanos start, Nanos end,
               Nanos self) {
  in_window([&](OpenWindow& window) {
    if (!window.admit_host_event()) return;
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

void add_collective(std::string_view name,
                    const CollectiveCall& call) noexcept {
  const Nanos end = now();
  in_window([&](OpenWindow& window) {
    if (call.start < opened_at()) return;
    if (!window.admit_host_event()) return;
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
    if (!window.admit_host_event()) return;
    window.batch.events.push_back(
        {.type = window.tables.type({.kind = EventType::kCollectiveWork}),
         .tid = work.tid,
         .start = work.called,
         .end = end,
         .amount = static_cast<std::uint64_t>(start - work.called)});
  });
}

}  // namespace gpuprof::agent::journal
