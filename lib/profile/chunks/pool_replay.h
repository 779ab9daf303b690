#pragma once

#include <deque>
#include <unordered_map>

#include "lib/profile/memory.h"

namespace gpuprof::profile {

// Plays one pool's events in order. It keeps the live blocks, not the events.
class PoolReplay {
 public:
  // A site's `thread` is left as the tid that its events had.
  PoolReplay(MemoryPool pool, StackId unattributed, bool keep_events);

  void allocate(Nanos time, std::uint64_t address, std::uint64_t size,
                std::uint32_t tid, StackId stack);
  // `size` may be zero, for unknown.
  void free(Nanos time, std::uint64_t address, std::uint64_t size,
            StackId stack, bool by_collector);
  void fail(Nanos time, std::uint64_t size, StackId stack);
  void mark_graph_node(std::uint64_t address);
  void set_process_size(const ProcessSize& size);
  // To be called before each allocation.
  void set_in_backward(Nanos time, bool in_backward);
  // What the allocator itself says, as of the last event.
  void set_totals(Nanos time, std::uint64_t allocated, std::uint64_t reserved);
  // For events before the range that is asked for.
  void skip(std::int64_t change) {
    if (reserved_) {
      unattributed_ = static_cast<std::int64_t>(allocated() + change);
    }
  }
  void skip_to(std::uint64_t allocated, std::uint64_t reserved) {
    unattributed_ = static_cast<std::int64_t>(allocated);
    reserved_ = reserved;
  }

  MemoryPool finish() &&;

 private:
  struct RecentFree {
    Eviction free;
    std::uint64_t ever_allocated = 0;  // By the pool, until then.
  };

  void note_eviction(const Eviction& free);
  void forget_recent_frees(Nanos time);
  MemorySite& change(std::uint32_t site);
  void release(const Survivor& block);
  void note_level(Nanos time);
  std::uint64_t allocated() const;

  MemoryPool pool_;
  bool keep_events_;
  std::unordered_map<std::uint64_t, std::uint32_t> sites_;
  std::unordered_map<std::uint64_t, Survivor> blocks_;  // By address.
  std::deque<RecentFree> recent_frees_;  // They may be the program tidying up.
  std::deque<Nanos> old_frees_;
  std::deque<Eviction> evictions_;
  std::deque<Nanos> backward_passes_;
  bool in_backward_ = false;
  std::uint64_t ever_allocated_ = 0;
  std::size_t allocations_since_failure_ = 0;  // Since `at_failure` was copied.
  Nanos size_period_ = 10 * kMillisecond;

  std::uint64_t attributed_ = 0;
  std::int64_t unattributed_ = 0;
  std::optional<std::uint64_t> reserved_;
  bool level_is_peak_ = false;
  // A site's share of a peak is copied only when the site next changes.
  std::uint64_t peaks_ = 0;
  std::vector<std::uint64_t> peaks_seen_;
  std::uint64_t unattributed_at_peak_ = 0;
  Nanos period_ = kMillisecond;
};

}  // namespace gpuprof::profile
