#include "lib/profile/owners/old_blocks.h"

#include <algorithm>
#include <map>
#include <utility>

namespace gpuprof::profile {
namespace {

// Moves bytes out of the unattributed ones, if those have room for the block.
// They lack it if its memory is not the allocator's, as with CUDA's IPC.
bool take_from_unattributed(const OldBlock& block, MemoryPool& pool) {
  MemorySite& rest = pool.sites.front();
  const std::uint64_t live = block.freed ? 0 : block.size;
  const std::uint64_t at_peak = block.outlasts(pool.peak.time) ? block.size : 0;
  if (rest.live < live || rest.at_peak < at_peak) return false;
  rest.live -= live;
  rest.at_peak -= at_peak;
  return true;
}

void add_frees(const std::vector<OldBlock>& by_free, MemoryPool& pool) {
  if (pool.events.empty()) return;  // They were not asked for.
  auto block = by_free.begin();
  const auto add_until = [&](Nanos time) {
    for (; block != by_free.end() && !block->outlasts(time); ++block) {
      if (block == by_free.begin() || block[-1].address != block->address) {
        pool.events.push_back({block->end(), block->address, 0, kEmptyStack,
                               MemoryEvent::Action::kFree});
      }
      pool.events.back().size += block->size;
    }
  };
  for (const MemoryEvent& event : std::exchange(pool.events, {})) {
    add_until(event.time);
    pool.events.push_back(event);
  }
  add_until(pool.end.time);
}

// They all outlast the peak, which therefore stays where it is.
void add_to_levels(MemoryPool& pool) {
  std::vector<OldBlock> by_free = pool.old_blocks;
  std::ranges::sort(by_free, {}, [](const OldBlock& block) {
    return std::pair(block.end(), block.address);
  });
  std::uint64_t bytes = 0;
  for (const OldBlock& block : by_free) bytes += block.size;
  pool.peak.allocated += bytes;

  auto block = by_free.begin();
  const auto bytes_after = [&](Nanos time) {
    for (; block != by_free.end() && !block->outlasts(time); ++block) {
      bytes -= block->size;
    }
    return bytes;
  };
  for (auto level = pool.timeline.begin(); level != pool.timeline.end();
       ++level) {
    level->allocated += bytes_after(level->time);
    level->allocated_after += bytes_after(
        level + 1 == pool.timeline.end() ? pool.end.time : level[1].time - 1);
  }
  pool.end.allocated += bytes_after(pool.end.time);
  add_frees(by_free, pool);
}

void add_holders(OutOfMemory& failure, const MemoryPool& pool) {
  std::map<StackId, std::uint64_t> by_stack;
  std::uint64_t total = 0;
  for (const OldBlock& block : pool.old_blocks) {
    if (!block.outlasts(failure.level.time)) continue;
    by_stack[block.stack] += block.size;
    total += block.size;
  }
  if (pool.end.reserved) {
    const auto rest = std::ranges::find(
        failure.holders, pool.sites.front().stack, &OutOfMemory::Holder::stack);
    if (rest == failure.holders.end() || rest->bytes < total) return;
    rest->bytes -= total;
    if (rest->bytes == 0) failure.holders.erase(rest);
  } else {
    failure.level.allocated += total;
  }
  for (const auto& [stack, bytes] : by_stack) {
    failure.holders.push_back({stack, bytes});
  }
}

}  // namespace

void attribute_old_blocks(const std::vector<OldBlock>& blocks,
                          MemoryPool& pool) {
  const bool has_totals = pool.end.reserved.has_value();
  std::map<StackId, MemorySite> sites;
  for (const OldBlock& block : blocks) {
    const bool is_at_peak = block.outlasts(pool.peak.time);
    if (!(has_totals ? take_from_unattributed(block, pool) : is_at_peak)) {
      continue;
    }
    pool.old_blocks.push_back(block);
    MemorySite& site = sites[block.stack];
    site.stack = block.stack;
    if (!block.freed) site.live += block.size;
    if (is_at_peak) site.at_peak += block.size;
  }
  for (const auto& [stack, site] : sites) pool.sites.push_back(site);
  if (!has_totals) add_to_levels(pool);
  for (OutOfMemory& failure : pool.failures) add_holders(failure, pool);
}

}  // namespace gpuprof::profile
