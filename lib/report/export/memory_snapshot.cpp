// The snapshots that PyTorch's MemoryViz and torch.cuda._memory_viz read.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "lib/report/export/tree_writer.h"
#include "lib/report/export/writers.h"

namespace gpuprof::report {
namespace {

using profile::MemoryEvent;
using profile::MemoryPool;
using profile::Segment;
using Action = MemoryEvent::Action;
using State = Segment::Block::State;

// Readers index their traces by device.
constexpr std::uint32_t kMaxDevices = 256;

// A capture sees blocks, not segments. But readers need a segment around each
// block, so each stretch of addresses that the window's blocks have covered
// becomes one.
std::vector<Segment> segments_of_capture(const MemoryPool& pool) {
  std::map<std::uint64_t, std::uint64_t> ends;
  std::map<std::uint64_t, const MemoryEvent*> live;
  for (const MemoryEvent& event : pool.events) {
    if (event.action == Action::kOutOfMemory) continue;
    ends[event.address] =
        std::max(ends[event.address], event.address + event.size);
    live[event.address] =
        event.action == Action::kAllocation ? &event : nullptr;
  }

  std::vector<Segment> segments;
  std::uint64_t end = 0;
  std::uint64_t tiled = 0;
  const auto tile_to = [&](std::uint64_t address) {
    if (address > tiled) {
      segments.back().blocks.push_back(
          {.size = address - std::exchange(tiled, address)});
    }
  };
  for (const auto& [address, block_end] : ends) {
    if (segments.empty() || address > end) {
      tile_to(end);
      segments.push_back({.address = tiled = address, .pool_id = {0, 0}});
    }
    end = std::max(end, block_end);
    const MemoryEvent* block = live[address];
    // Blocks overlap only where a free was dropped.
    if (block == nullptr || address < tiled) continue;
    tile_to(address);
    segments.back().blocks.push_back(
        {block->size, block->size, State::kAllocated, block->stack});
    tiled += block->size;
  }
  tile_to(end);
  // What is left from before the window has no known address, and gets one that
  // no block can have.
  const std::uint64_t nowhere = (std::uint64_t{kMaxDevices} + pool.device)
                                << 44;
  Segment old{.address = nowhere, .pool_id = {0, 0}};
  for (const profile::MemorySite& site : pool.sites) {
    if (site.allocations > 0 || site.live == 0) continue;
    old.blocks.push_back({site.live, site.live, State::kAllocated, site.stack});
  }
  if (!old.blocks.empty()) segments.push_back(std::move(old));
  return segments;
}

class SnapshotWriter {
 public:
  SnapshotWriter(const analysis::View& view, TreeWriter& tree)
      : view_(view), tree_(tree) {}

  void write(const std::vector<const MemoryPool*>& pools);

 private:
  void put(std::string_view key, std::uint64_t value) {
    tree_.text(key);
    tree_.number(value);
  }
  void put(std::string_view key, std::string_view value) {
    tree_.text(key);
    tree_.text(value);
  }
  void put_list(std::string_view key, const TreeWriter::Body& items) {
    tree_.text(key);
    tree_.list(items);
  }
  void put_frames(profile::StackId recorded);
  void write_segment(const Segment& segment, std::uint32_t device);
  void write_event(const MemoryEvent& event, std::string_view action);
  void write_trace(const MemoryPool& pool);

  const analysis::View& view_;
  TreeWriter& tree_;
};

void SnapshotWriter::put_frames(profile::StackId recorded) {
  const profile::StackTree& stacks = view_.stacks();
  const profile::StackId innermost = view_.shown_stack(recorded);
  const auto write_frames = [&] {
    for (profile::StackId at = innermost; at != profile::kEmptyStack;
         at = stacks.caller(at)) {
      const profile::Frame& frame = stacks.top(at);
      tree_.shared(std::uint64_t{1} << 32 | stacks.top_id(at), [&] {
        tree_.dict([&] {
          put("name", frame.name);
          put("filename", frame.file.empty() ? frame.library : frame.file);
          put("line", std::max(frame.line, 0));
        });
      });
    }
  };
  tree_.text("frames");
  tree_.shared(innermost, [&] { tree_.list(write_frames); });
}

void SnapshotWriter::write_segment(const Segment& segment,
                                   std::uint32_t device) {
  constexpr std::array kStates = {"inactive", "active_allocated",
                                  "active_pending_free"};
  std::array<std::uint64_t, kStates.size()> sizes{};
  std::uint64_t requested = 0;
  std::uint64_t address = segment.address;
  put_list("blocks", [&] {
    for (const Segment::Block& block : segment.blocks) {
      const auto state = static_cast<std::size_t>(block.state);
      tree_.dict([&] {
        put("address", std::exchange(address, address + block.size));
        put("size", block.size);
        put("requested_size", block.requested_size);
        put("state", kStates[state]);
        put_frames(block.stack);
      });
      sizes[state] += block.size;
      if (block.state != State::kFree) requested += block.requested_size;
    }
  });
  put("device", device);
  put("address", segment.address);
  put("total_size", address - segment.address);
  put("allocated_size", sizes[1]);
  put("active_size", sizes[1] + sizes[2]);
  put("requested_size", requested);
  put("stream", segment.stream);
  put("segment_type", segment.small ? "small" : "large");
  tree_.text("segment_pool_id");
  tree_.tuple([&] {
    for (const std::uint64_t part : segment.pool_id) tree_.number(part);
  });
  tree_.text("is_expandable");
  tree_.boolean(segment.expandable);
  put_frames(profile::kEmptyStack);
}

void SnapshotWriter::write_event(const MemoryEvent& event,
                                 std::string_view action) {
  tree_.dict([&] {
    put("action", action);
    // How much the device had free is not known, and readers need a number.
    put(event.action == Action::kOutOfMemory ? "device_free" : "addr",
        event.address);
    put("size", event.size);
    put("stream", 0);
    put("time_us", view_.profile().start_realtime / kMicrosecond +
                       event.time / kMicrosecond);
    if (event.action == Action::kOutOfMemory) {
      put("user_metadata", "device_free was not recorded");
    }
    put_frames(event.stack);
  });
}

void SnapshotWriter::write_trace(const MemoryPool& pool) {
  for (const MemoryEvent& event : pool.events) {
    if (event.action == Action::kFree) {
      write_event(event, "free_requested");
      write_event(event, "free_completed");
    } else {
      write_event(event, event.action == Action::kAllocation ? "alloc" : "oom");
    }
  }
}

void SnapshotWriter::write(const std::vector<const MemoryPool*>& pools) {
  std::vector<const MemoryPool*> by_device(1);
  for (const MemoryPool* pool : pools) {
    if (pool->device >= kMaxDevices) continue;
    by_device.resize(std::max<std::size_t>(by_device.size(), pool->device + 1));
    by_device[pool->device] = pool;
  }
  tree_.dict([&] {
    put_list("segments", [&] {
      for (const MemoryPool* pool : by_device) {
        if (pool == nullptr) continue;
        for (const Segment& segment : pool->segments.empty()
                                          ? segments_of_capture(*pool)
                                          : pool->segments) {
          tree_.dict([&] { write_segment(segment, pool->device); });
        }
      }
    });
    put_list("device_traces", [&] {
      for (const MemoryPool* pool : by_device) {
        tree_.list([&] {
          if (pool != nullptr) write_trace(*pool);
        });
      }
    });
  });
  tree_.finish();
}

std::vector<const MemoryPool*> pools_of(const analysis::View& view) {
  std::vector<const MemoryPool*> pools = view.pools();
  std::erase_if(pools, [&](const MemoryPool* pool) {
    return pool->name != view.pool_name();
  });
  return pools;
}

}  // namespace

void check_memory_snapshot(const analysis::View& view) {
  const std::vector<const MemoryPool*> pools = pools_of(view);
  if (pools.empty() && view.profile().snapshots == 0) {
    throw Error(ErrorCode::kFailed,
                "this capture has no allocations and no snapshot",
                "capture with --memory, or use `gpuprof snapshot`");
  }
  std::set<int> pids;
  std::set<std::uint32_t> devices;
  std::set<std::size_t> processes;
  for (const MemoryPool* pool : pools) {
    pids.insert(view.profile().processes[pool->process].pid);
    processes.insert(pool->process);
    devices.insert(pool->device);
  }
  if (processes.size() > 1 || devices.size() < pools.size()) {
    throw Error(ErrorCode::kFailed,
                fmt::format("a memory snapshot is of one process and one "
                            "capture, and this has process {}",
                            fmt::join(pids, ", ")),
                "export one file, and choose with --rank or --process");
  }
}

void write_memory_snapshot(const analysis::View& view,
                           const ExportOptions& options, Output& output) {
  const auto tree =
      options.as_json ? make_json_writer(output) : make_pickle_writer(output);
  SnapshotWriter(view, *tree).write(pools_of(view));
}

}  // namespace gpuprof::report
