#include "lib/profile/chunks/pool_replay.h"

#include <algorithm>
#include <utility>

namespace gpuprof::profile {
namespace {

constexpr std::size_t kMaxLevels = 256;
constexpr std::size_t kMaxFailures = 4;
constexpr std::size_t kMaxKept = 1 << 16;  // Of frees and of passes.
constexpr std::size_t kMaxProcessSizes = 1024;
constexpr std::uint64_t kMinEnlargedBlock = 1 << 20;
// A program that ends still allocates a little host memory after it has freed
// its data.
constexpr Nanos kLongestExit = 250 * kMillisecond;
constexpr std::uint64_t kMaxExitBytes = 4 << 20;
constexpr std::uint32_t kUnattributedSite = 0;

using Action = MemoryEvent::Action;

void add_level(std::vector<MemoryLevel>& levels, const MemoryLevel& level,
               Nanos period) {
  if (levels.empty() || level.time / period > levels.back().time / period) {
    return levels.push_back(level);
  }
  MemoryLevel& highest = levels.back();
  highest.allocated = std::max(highest.allocated, level.allocated);
  highest.reserved = std::max(highest.reserved, level.reserved);
  highest.allocated_after = level.allocated_after;
}

void add_size(std::vector<ProcessSize>& sizes, const ProcessSize& size,
              Nanos period) {
  if (sizes.empty() || size.time / period > sizes.back().time / period) {
    return sizes.push_back(size);
  }
  ProcessSize& least = sizes.back();
  least.mapped = std::min(least.mapped, size.mapped);
  least.resident = std::min(least.resident, size.resident);
}

template <typename Value>
void keep_latest(std::deque<Value>& values, const Value& value) {
  if (values.size() == kMaxKept) values.pop_front();
  values.push_back(value);
}

}  // namespace

PoolReplay::PoolReplay(MemoryPool pool, StackId unattributed, bool keep_events)
    : pool_(std::move(pool)), keep_events_(keep_events), peaks_seen_(1) {
  pool_.sites.push_back({.stack = unattributed});
}

std::uint64_t PoolReplay::allocated() const {
  return attributed_ + std::max<std::int64_t>(unattributed_, 0);
}

MemorySite& PoolReplay::change(std::uint32_t site) {
  MemorySite& changing = pool_.sites[site];
  if (std::exchange(peaks_seen_[site], peaks_) != peaks_) {
    changing.at_peak = changing.live;
  }
  return changing;
}

void PoolReplay::note_level(Nanos time) {
  pool_.end = {time, allocated(), reserved_, allocated()};
  level_is_peak_ = allocated() > pool_.peak.allocated ||
                   (level_is_peak_ && allocated() == pool_.peak.allocated);
  if (level_is_peak_) {
    pool_.peak = pool_.end;
    unattributed_at_peak_ = allocated() - attributed_;
    ++peaks_;
  }
  add_level(pool_.timeline, pool_.end, period_);
  while (pool_.timeline.size() > kMaxLevels) {
    period_ *= 2;
    for (const MemoryLevel& level : std::exchange(pool_.timeline, {})) {
      add_level(pool_.timeline, level, period_);
    }
  }
}

void PoolReplay::release(const Survivor& block) {
  MemorySite& site = change(block.site);
  site.highest = std::max(site.highest, site.live);
  site.live -= block.size;
  site.largest_fall = std::max(site.largest_fall, site.highest - site.live);
  attributed_ -= block.size;
}

void PoolReplay::note_eviction(const Eviction& free) {
  if (free.time - free.block.born >= Eviction::kShortestLife) {
    keep_latest(evictions_, free);
  }
}

void PoolReplay::forget_recent_frees(Nanos time) {
  for (; !recent_frees_.empty(); recent_frees_.pop_front()) {
    const auto& [free, allocated_then] = recent_frees_.front();
    if (pool_.is_sampled && time - free.time < kLongestExit &&
        ever_allocated_ - allocated_then < kMaxExitBytes) {
      break;
    }
    note_eviction(free);
  }
}

void PoolReplay::allocate(Nanos time, std::uint64_t address, std::uint64_t size,
                          std::uint32_t tid, StackId stack) {
  const auto [site, is_new] =
      sites_.try_emplace(std::uint64_t{tid} << 32 | stack, pool_.sites.size());
  if (is_new) {
    if (sites_.size() == 1) pool_.first_allocation = time;
    pool_.sites.push_back({.thread = tid, .stack = stack});
    peaks_seen_.push_back(peaks_);
  }
  const auto [block, was_free] = blocks_.try_emplace(address);
  if (!was_free) release(block->second);  // Its free was dropped.
  block->second = {.site = site->second, .born = time, .size = size};

  MemorySite& changed = change(site->second);
  ++changed.allocations;
  changed.allocated += size;
  changed.live += size;
  changed.last_allocation = time;
  if (size > changed.largest && changed.largest >= kMinEnlargedBlock) {
    pool_.enlargements.push_back(
        {.site = site->second, .born = time, .size = size - changed.largest});
  }
  changed.largest = std::max(changed.largest, size);
  attributed_ += size;
  ever_allocated_ += size;
  ++allocations_since_failure_;
  pool_.last_allocation = time;
  forget_recent_frees(time);
  if (keep_events_) {
    pool_.events.push_back({time, address, size, stack, Action::kAllocation});
  }
  note_level(time);
}

void PoolReplay::free(Nanos time, std::uint64_t address, std::uint64_t size,
                      StackId stack, bool by_collector) {
  if (const auto found = blocks_.find(address); found != blocks_.end()) {
    const Survivor block = found->second;
    blocks_.erase(found);
    release(block);
    size = block.size;
    if (by_collector) {
      ++pool_.sites[block.site].collections;
      pool_.sites[block.site].collected += size;
    } else {
      recent_frees_.push_back({{block, time}, ever_allocated_});
    }
  } else if (pool_.is_sampled) {
    return;
  } else {
    // Without totals, nothing says how much there was, and so it was never
    // counted.
    if (reserved_) {
      unattributed_ =
          static_cast<std::int64_t>(allocated() - attributed_ - size);
    }
    keep_latest(old_frees_, time);
  }
  if (keep_events_ && size > 0) {
    pool_.events.push_back({time, address, size, stack, Action::kFree});
  }
  level_is_peak_ = false;
  note_level(time);
}

void PoolReplay::mark_graph_node(std::uint64_t address) {
  if (const auto found = blocks_.find(address); found != blocks_.end()) {
    found->second.is_graph_node = true;
  }
}

void PoolReplay::set_process_size(const ProcessSize& size) {
  pool_.peak_resident = std::max(pool_.peak_resident, size.resident);
  add_size(pool_.process_sizes, size, size_period_);
  while (pool_.process_sizes.size() > kMaxProcessSizes) {
    size_period_ *= 2;
    for (const ProcessSize& one : std::exchange(pool_.process_sizes, {})) {
      add_size(pool_.process_sizes, one, size_period_);
    }
  }
}

void PoolReplay::set_in_backward(Nanos time, bool in_backward) {
  if (!std::exchange(in_backward_, in_backward) && in_backward) {
    keep_latest(backward_passes_, time);
  }
}

void PoolReplay::set_totals(Nanos time, std::uint64_t allocated,
                            std::uint64_t reserved) {
  unattributed_ = static_cast<std::int64_t>(allocated - attributed_);
  reserved_ = reserved;
  note_level(time);
}

void PoolReplay::fail(Nanos time, std::uint64_t size, StackId stack) {
  ++pool_.failure_count;
  if (pool_.failures.size() == kMaxFailures) {
    pool_.failures.erase(pool_.failures.begin());
  }
  OutOfMemory& failure = pool_.failures.emplace_back(
      OutOfMemory{{time, allocated(), reserved_}, stack, size});
  change(kUnattributedSite).live = allocated() - attributed_;
  for (const MemorySite& site : pool_.sites) {
    if (site.live > 0) failure.holders.push_back({site.stack, site.live});
  }
  // A job may fail again and again, so copy only after enough has changed.
  if (pool_.failure_count == 1 ||
      8 * allocations_since_failure_ >= blocks_.size()) {
    allocations_since_failure_ = 0;
    pool_.at_failure.clear();
    for (const auto& [address, block] : blocks_) {
      pool_.at_failure.push_back(block);
    }
  }
  if (keep_events_) {
    pool_.events.push_back({time, 0, size, stack, Action::kOutOfMemory});
  }
}

MemoryPool PoolReplay::finish() && {
  for (std::uint32_t site = 0; site < pool_.sites.size(); ++site) change(site);
  pool_.sites[kUnattributedSite].live = allocated() - attributed_;
  pool_.sites[kUnattributedSite].at_peak = unattributed_at_peak_;
  pool_.survivors.reserve(recent_frees_.size() + blocks_.size());
  for (const RecentFree& recent : recent_frees_) {
    pool_.survivors.push_back(recent.free.block);
  }
  for (const auto& [address, block] : blocks_) pool_.survivors.push_back(block);
  pool_.old_frees.assign(old_frees_.begin(), old_frees_.end());
  pool_.evictions.assign(evictions_.begin(), evictions_.end());
  pool_.backward_passes.assign(backward_passes_.begin(),
                               backward_passes_.end());
  return std::move(pool_);
}

}  // namespace gpuprof::profile
