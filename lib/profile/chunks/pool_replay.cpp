#include "lib/profile/chunks/pool_replay.h"

#include <algorithm>
#include <utility>

namespace gpuprof::profile {
namespace {

constexpr std::size_t kMaxLevels = 256;
constexpr std::size_t kMaxFailures = 4;
constexpr std::size_t kMaxOldFrees = 1 << 16;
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
  block->second = {site->second, time, size};

  MemorySite& changed = change(site->second);
  ++changed.allocations;
  changed.allocated += size;
  changed.live += size;
  attributed_ += size;
  pool_.last_allocation = time;
  freed_lately_.clear();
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
      freed_lately_.push_back(block);
    }
  } else {
    // Without totals, nothing says how much there was, and so it was never
    // counted.
    if (reserved_) {
      unattributed_ =
          static_cast<std::int64_t>(allocated() - attributed_ - size);
    }
    if (old_frees_.size() == kMaxOldFrees) old_frees_.pop_front();
    old_frees_.push_back(time);
  }
  if (keep_events_ && size > 0) {
    pool_.events.push_back({time, address, size, stack, Action::kFree});
  }
  level_is_peak_ = false;
  note_level(time);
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
  if (keep_events_) {
    pool_.events.push_back({time, 0, size, stack, Action::kOutOfMemory});
  }
}

MemoryPool PoolReplay::finish() && {
  for (std::uint32_t site = 0; site < pool_.sites.size(); ++site) change(site);
  pool_.sites[kUnattributedSite].live = allocated() - attributed_;
  pool_.sites[kUnattributedSite].at_peak = unattributed_at_peak_;
  pool_.survivors = std::move(freed_lately_);
  for (const auto& [address, block] : blocks_) pool_.survivors.push_back(block);
  pool_.old_frees.assign(old_frees_.begin(), old_frees_.end());
  return std::move(pool_);
}

}  // namespace gpuprof::profile
