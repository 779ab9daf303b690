#include "lib/profile/chunks/memory_loader.h"

#include <algorithm>

#include "lib/capture/markers.h"
#include "lib/capture/pools.h"
#include "lib/frameworks/names.h"

namespace gpuprof::profile {
namespace {

using Type = v1::EventType;

// A petabyte, so that sums of a damaged file's sizes stay in range.
constexpr std::uint64_t kLargestSize = std::uint64_t{1} << 50;

StackId unattributed(StackTree& stacks) {
  return stacks.push(
      kEmptyStack,
      stacks.intern({.name = std::string(capture::kUnattributed)}));
}

}  // namespace

MemoryLoader::Pool& MemoryLoader::pool(std::size_t process,
                                       const std::string& name,
                                       std::uint32_t device,
                                       StackTree& stacks) {
  const std::tuple key(process, name, device);
  if (const auto found = pools_.find(key); found != pools_.end()) {
    return found->second;
  }
  PoolReplay replay({.process = process,
                     .name = name,
                     .device = device,
                     .is_sampled = name == capture::kHostPool},
                    unattributed(stacks), options_.memory_events);
  return pools_
      .emplace(key, Pool{std::move(replay), name != capture::kDriverPool})
      .first->second;
}

void MemoryLoader::add(Pool& pool, const Event& event,
                       const StackTree& stacks) {
  if (!pool.in_order) return pool.to_sort.push_back(event);
  play(pool.replay, event, stacks);
}

bool MemoryLoader::is_in_backward(StackId stack, const StackTree& stacks) {
  while (in_backward_.size() <= stack) {
    const auto next = static_cast<StackId>(in_backward_.size());
    const Frame& top = stacks.top(next);
    in_backward_.push_back(
        in_backward_[stacks.caller(next)] ||
        frameworks::calls_autograd_engine(top.file, top.name));
  }
  return in_backward_[stack];
}

void MemoryLoader::play(PoolReplay& replay, const Event& event,
                        const StackTree& stacks) {
  if (event.time >= options_.range.to) return;
  const Nanos time = std::max<Nanos>(event.time, 0);
  const std::uint64_t size = std::min(event.amount, kLargestSize);
  if (time < options_.range.from) {
    const auto change = static_cast<std::int64_t>(size);
    if (event.kind == Type::TOTALS) {
      replay.skip_to(std::min(event.id, kLargestSize), size);
    }
    if (event.kind == Type::ALLOCATION || event.kind == Type::FREE) {
      replay.skip(event.kind == Type::FREE ? -change : change);
    }
  } else if (event.kind == Type::TOTALS) {
    replay.set_totals(time, std::min(event.id, kLargestSize), size);
  } else if (event.kind == Type::ALLOCATION ||
             event.kind == Type::SAMPLED_ALLOCATION) {
    replay.set_in_backward(time, is_in_backward(event.stack, stacks));
    replay.allocate(time, event.id, size, event.tid, event.stack);
  } else if (event.kind == Type::FREE) {
    replay.free(time, event.id, size, event.stack,
                event.stack != kEmptyStack &&
                    stacks.top(event.stack).is_marker(capture::kGc));
  } else if (event.kind == Type::SAMPLED_FREE) {
    replay.free(time, event.id, 0, kEmptyStack, false);
  } else if (event.kind == Type::GRAPH_NODE) {
    replay.mark_graph_node(event.id);
  } else if (event.kind == Type::PROCESS_SIZE) {
    replay.set_process_size({time, std::min(event.id, kLargestSize), size});
  } else {
    replay.fail(time, size, event.stack);
  }
}

MemoryPool pool_of_segments(std::size_t process, std::uint32_t device,
                            std::vector<Segment> segments, StackTree& stacks) {
  MemoryPool pool{.process = process,
                  .name = std::string(capture::kCudaPool),
                  .device = device,
                  .is_snapshot = true,
                  .segments = std::move(segments)};
  for (const Segment& segment : pool.segments) {
    for (const auto& [size, requested_size, state, stack] : segment.blocks) {
      pool.end.reserved = pool.end.reserved.value_or(0) + size;
      if (state != Segment::Block::State::kAllocated) continue;
      pool.end.allocated += size;
      pool.sites.push_back(
          {.stack = stack == kEmptyStack ? unattributed(stacks) : stack,
           .allocations = 1,
           .live = size});
    }
  }
  return pool;
}

void add_snapshot(const v1::Snapshot& snapshot, Producer& producer,
                  Profile& profile) {
  const std::size_t process = producer.process(snapshot.process(), profile);
  using BlockState = Segment::Block::State;
  ++profile.snapshots;
  std::map<std::uint32_t, std::vector<Segment>> by_device;
  for (const v1::Snapshot::Segment& record : snapshot.segments()) {
    Segment& segment = by_device[record.device()].emplace_back(
        Segment{record.address(),
                record.stream(),
                record.small(),
                record.expandable(),
                {record.pool_id().begin(), record.pool_id().end()}});
    for (const v1::Snapshot::Block& block : record.blocks()) {
      const BlockState state =
          block.state() == v1::Snapshot::Block::ALLOCATED
              ? BlockState::kAllocated
          : block.state() == v1::Snapshot::Block::PENDING_FREE
              ? BlockState::kPendingFree
              : BlockState::kFree;
      segment.blocks.push_back({std::min(block.size(), kLargestSize),
                                block.requested_size(), state,
                                producer.stack(block.stack())});
    }
  }
  for (auto& [device, segments] : by_device) {
    profile.pools.push_back(
        pool_of_segments(process, device, std::move(segments), profile.stacks));
  }
}

void MemoryLoader::finish(Profile& profile) && {
  for (auto& [key, pool] : pools_) {
    std::ranges::stable_sort(pool.to_sort, {}, &Event::time);
    for (const Event& event : pool.to_sort) {
      play(pool.replay, event, profile.stacks);
    }
    profile.pools.push_back(std::move(pool.replay).finish());
  }
}

}  // namespace gpuprof::profile
