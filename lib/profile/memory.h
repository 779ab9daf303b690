// What a capture says about memory.
#pragma once

#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/os/clock.h"
#include "lib/profile/owner.h"
#include "lib/profile/stack_tree.h"

namespace gpuprof::profile {

// The allocations that one thread made from one stack.
struct MemorySite {
  std::uint32_t thread = 0;
  StackId stack = kEmptyStack;
  std::uint64_t allocations = 0;
  std::uint64_t allocated = 0;
  std::uint64_t live = 0;  // At the end.
  std::uint64_t at_peak = 0;
  std::uint64_t highest = 0;
  std::uint64_t largest_fall = 0;  // From its highest so far.
  std::uint64_t collections = 0;   // How many the garbage collector freed,
  std::uint64_t collected = 0;     // and their bytes.
  std::uint64_t largest = 0;       // Of its blocks.
  Nanos last_allocation = 0;
};

// A block that outlived the pool's last allocation. What is freed after that is
// the program tidying up.
struct Survivor {
  std::uint32_t site = 0;
  bool is_graph_node = false;  // Of autograd. Known only in a sampled pool.
  Nanos born = 0;
  std::uint64_t size = 0;
};

// The free of a block that had lived for a while.
struct Eviction {
  static constexpr Nanos kShortestLife = 300 * kMillisecond;

  Survivor block;
  Nanos time = 0;
};

// The least that the whole process had, from `time` until the next of these.
struct ProcessSize {
  Nanos time = 0;
  std::uint64_t mapped = 0;
  std::uint64_t resident = 0;
};

struct MemoryLevel {
  Nanos time = 0;
  std::uint64_t allocated = 0;
  std::optional<std::uint64_t> reserved = {};
  std::uint64_t allocated_after =
      0;  // In a timeline, at the end of the period.
};

struct OutOfMemory {
  struct Holder {
    StackId stack;
    std::uint64_t bytes;
  };
  MemoryLevel level;
  StackId stack = kEmptyStack;
  std::uint64_t request = 0;
  std::vector<Holder> holders = {};
};

struct MemoryEvent {
  enum class Action : std::uint8_t { kAllocation, kFree, kOutOfMemory };
  Nanos time = 0;
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  StackId stack = kEmptyStack;
  Action action = Action::kAllocation;
};

struct Segment {
  struct Block {
    enum class State { kFree, kAllocated, kPendingFree };
    std::uint64_t size = 0;
    std::uint64_t requested_size = 0;
    State state = State::kFree;
    StackId stack = kEmptyStack;
  };
  std::uint64_t address = 0;
  std::uint64_t stream = 0;
  bool small = false;
  bool expandable = false;
  std::vector<std::uint64_t> pool_id = {};
  std::vector<Block> blocks = {};  // They tile it, in order.
};

// A block from before the window whose holder is known, or a module's share of
// one.
struct OldBlock {
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  StackId stack = kEmptyStack;
  std::optional<Nanos> freed = {};

  Nanos end() const {
    return freed.value_or(std::numeric_limits<Nanos>::max());
  }
  bool outlasts(Nanos time) const { return end() > time; }
};

// One allocator of one process on one device.
struct MemoryPool {
  std::size_t process = 0;
  std::string name;  // See lib/capture/pools.h.
  std::uint32_t device = 0;
  bool is_snapshot = false;
  // Its blocks are samples, and their sizes the bytes that they stand for.
  bool is_sampled = false;

  // Memory from before the window is the first site, where its size is known,
  // apart from `old_blocks`.
  std::vector<MemorySite> sites = {};
  MemoryLevel end = {};
  MemoryLevel peak = {};
  std::vector<MemoryLevel> timeline =
      {};  // The highest in each of up to 256 periods.
  std::vector<OutOfMemory> failures = {};  // The last few.
  std::uint64_t failure_count = 0;

  std::vector<Survivor> survivors = {};
  std::vector<Nanos> old_frees =
      {};  // Of blocks from before the window; the latest.
  std::vector<Eviction> evictions = {};  // The latest.
  // For each large block that was its site's largest yet: by how much.
  std::vector<Survivor> enlargements = {};
  std::vector<Survivor> at_failure = {};    // The blocks at the last failure.
  std::vector<Nanos> backward_passes = {};  // When the latest began.
  Nanos first_allocation = 0;
  Nanos last_allocation = 0;

  std::vector<OldBlock> old_blocks = {};
  // What models and optimizers held when they held most, whenever it was
  // allocated. By the stack of a module's frames, without its submodules.
  std::map<StackId, OwnedBytes> owned = {};
  // With those: what else is older than the window, or is in the snapshot.
  std::optional<std::uint64_t> unowned = {};

  // Only of a sampled pool.
  std::vector<ProcessSize> process_sizes = {};
  std::uint64_t peak_resident = 0;

  std::vector<Segment> segments = {};    // Of a snapshot.
  std::vector<MemoryEvent> events = {};  // Only if asked for.

  OwnedBytes all_owned() const {
    OwnedBytes all;
    for (const auto& [module, bytes] : owned) all += bytes;
    return all;
  }
};

}  // namespace gpuprof::profile
