#include "lib/analysis/memory/memory_findings.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "lib/capture/pools.h"

namespace gpuprof::analysis {
namespace {

constexpr std::uint64_t kMinLeak = 32 << 10;
constexpr std::size_t kMinLeakedBlocks = 6;
constexpr Nanos kShortestLeak = kSecond;
constexpr std::uint64_t kMinCycle = 1 << 20;
constexpr std::uint64_t kMinPeak = 16 << 20;
constexpr std::size_t kLinesOfOneKind = 3;

// The user's line in a stack, or failing that any line. Null if it has none.
using Line = const Frame*;

struct BlockTally {
  std::uint64_t allocated = 0;
  std::uint64_t live = 0;
  std::uint64_t at_peak = 0;
  std::uint64_t temporary_at_peak = 0;
  std::uint64_t collections = 0;
  std::uint64_t collected = 0;
  std::vector<Survivor> survivors;
};

std::uint64_t bytes_of(const std::vector<Survivor>& blocks) {
  std::uint64_t bytes = 0;
  for (const Survivor& block : blocks) bytes += block.size;
  return bytes;
}

Nanos first_birth(const std::vector<Survivor>& blocks) {
  return std::ranges::min(blocks, {}, &Survivor::born).born;
}

class PoolFindings {
 public:
  PoolFindings(const Profile& profile, const MemoryPool& pool,
               std::vector<Finding>& findings);

  void find_failure();
  void find_leaks();
  void find_cycles();
  void find_peak();

 private:
  Line line_of(StackId stack) const;
  std::vector<Line> path_of(StackId stack) const;
  bool is_leak(const BlockTally& tally) const;
  void add(FindingDetails details, Line line, std::uint64_t bytes) {
    findings_.push_back(
        {std::move(details), line, &profile_.processes[pool_.process], bytes});
  }

  const Profile& profile_;
  const MemoryPool& pool_;
  std::vector<Finding>& findings_;

  std::map<Line, BlockTally> lines_;
  // By all the user's lines, innermost first: one helper may serve a leak and a
  // cache.
  std::map<std::vector<Line>, BlockTally> paths_;
};

PoolFindings::PoolFindings(const Profile& profile, const MemoryPool& pool,
                           std::vector<Finding>& findings)
    : profile_(profile), pool_(pool), findings_(findings) {
  std::vector<BlockTally*> by_site;
  for (const MemorySite& site : pool.sites) {
    BlockTally* path = by_site.emplace_back(&paths_[path_of(site.stack)]);
    for (BlockTally* tally : {path, &lines_[line_of(site.stack)]}) {
      if (site.allocations == 0) break;
      tally->allocated += site.allocated;
      tally->live += site.live;
      tally->at_peak += site.at_peak;
      tally->temporary_at_peak += std::min(site.at_peak, site.largest_fall);
      tally->collections += site.collections;
      tally->collected += site.collected;
    }
  }
  for (const Survivor& block : pool.survivors) {
    by_site[block.site]->survivors.push_back(block);
  }
}

Line PoolFindings::line_of(StackId stack) const {
  const auto is_python = [](const Frame& frame) {
    return frame.kind == Frame::Kind::kPython;
  };
  const Line own = profile_.stacks.innermost(
      stack, [&](const Frame& frame) { return frame.traits.is_own; });
  return own != nullptr ? own : profile_.stacks.innermost(stack, is_python);
}

std::vector<Line> PoolFindings::path_of(StackId stack) const {
  std::vector<Line> path = {line_of(stack)};
  for (; stack != kEmptyStack; stack = profile_.stacks.caller(stack)) {
    const Frame& frame = profile_.stacks.top(stack);
    if (&frame != path.back() && frame.traits.is_own) {
      path.push_back(&frame);
    }
  }
  return path;
}

void PoolFindings::find_failure() {
  if (pool_.failures.empty()) return;
  const OutOfMemory& failure = pool_.failures.back();
  FailedAllocation details{&pool_};
  for (const auto& [stack, bytes] : failure.holders) {
    details.holders.push_back(
        {line_of(stack), stack == pool_.sites.front().stack, bytes});
  }
  if (const auto reserved = failure.level.reserved) {
    // PyTorch has given back every unused segment before it fails, so what is
    // reserved and not allocated lies in gaps.
    const std::uint64_t gaps =
        *reserved - std::min(*reserved, failure.level.allocated);
    details.reserve = {failure.level.allocated, gaps, gaps >= failure.request};
  }
  add(std::move(details), line_of(failure.stack), failure.request);
}

// A leak leaves blocks behind at an even pace, from its start to the end. A
// warm-up or a cache that fills leaves only early ones, and a cache that evicts
// only late ones.
bool PoolFindings::is_leak(const BlockTally& tally) const {
  constexpr Nanos kParts = 4;
  if (tally.survivors.size() < kMinLeakedBlocks || tally.collections > 0) {
    return false;
  }
  const Nanos end = pool_.last_allocation;
  const Nanos span = end - first_birth(tally.survivors);
  if (span < kShortestLeak) return false;

  std::array<std::uint64_t, kParts> parts{};
  std::ptrdiff_t late_blocks = 0;
  for (const Survivor& block : tally.survivors) {
    parts[std::clamp<Nanos>((end - block.born) / (span / kParts), 0,
                            kParts - 1)] += block.size;
    late_blocks += static_cast<int>(block.born > end - span / 2);
  }
  const std::uint64_t kept = bytes_of(tally.survivors);
  if (kept < kMinLeak ||
      3 * std::ranges::min(parts) < std::ranges::max(parts)) {
    return false;
  }

  // Over a short stretch, a cache that evicts looks even too. But then it has
  // freed much of what it allocated, or what it evicts is older than the
  // window.
  const bool most_of_window = 3 * span > 2 * (end - pool_.first_allocation);
  const auto evictions = std::ranges::count_if(
      pool_.old_frees,
      [&](Nanos time) { return time > end - span / 2 && time <= end; });
  return (most_of_window || 10 * kept >= 9 * tally.allocated) &&
         2 * evictions <= late_blocks;
}

void PoolFindings::find_leaks() {
  struct Kept {
    std::vector<Survivor> blocks;
    std::set<Line> callers;
  };
  std::map<Line, Kept> leaks;
  for (const auto& [path, tally] : paths_) {
    if (!is_leak(tally)) continue;
    Kept& leak = leaks[path.front()];
    leak.blocks.insert(leak.blocks.end(), tally.survivors.begin(),
                       tally.survivors.end());
    leak.callers.insert(path.size() > 1 ? path[1] : nullptr);
  }
  for (const auto& [line, leak] : leaks) {
    const Line caller =
        leak.callers.size() == 1 ? *leak.callers.begin() : nullptr;
    add(Leak{&pool_, caller, leak.blocks.size(),
             pool_.last_allocation - first_birth(leak.blocks)},
        line, bytes_of(leak.blocks));
  }
}

void PoolFindings::find_cycles() {
  for (const auto& [line, tally] : lines_) {
    if (tally.collected < kMinCycle ||
        2 * tally.collected < tally.allocated - tally.live) {
      continue;
    }
    add(ReferenceCycle{&pool_, tally.collections}, line, tally.collected);
  }
}

// What makes a peak is the part that comes and goes. What is live at the end
// does not tell which that is, because a window may end on the peak.
void PoolFindings::find_peak() {
  if (pool_.peak.allocated < kMinPeak) return;
  const auto& [line, tally] =
      *std::ranges::max_element(lines_, {}, [](const auto& entry) {
        const BlockTally& held = entry.second;
        return std::pair(held.temporary_at_peak, held.at_peak);
      });
  if (tally.at_peak == 0) return;
  add(MemoryPeak{&pool_}, line, tally.at_peak);
}

}  // namespace

Detected memory_findings(const View& view) {
  const Profile& profile = view.profile();
  Detected detected;
  std::vector<Finding>& findings = detected.findings;
  const std::vector<const MemoryPool*> pools = view.pools();
  for (const MemoryPool* pool : pools) {
    // PyTorch's cache keeps what it takes from the driver, by design.
    const auto is_cache_above = [pool](const MemoryPool* other) {
      return other->process == pool->process && other->device == pool->device &&
             other->name == capture::kCudaPool;
    };
    if (pool->is_snapshot || (pool->name == capture::kDriverPool &&
                              std::ranges::any_of(pools, is_cache_above))) {
      continue;
    }
    PoolFindings of_pool(profile, *pool, findings);
    of_pool.find_failure();
    // A dropped free would look like a leak.
    const Process& process = profile.processes[pool->process];
    const std::uint64_t dropped = pool->name == capture::kDriverPool
                                      ? process.dropped.gpu
                                      : process.dropped.host;
    if (dropped == 0) {
      of_pool.find_leaks();
    } else {
      detected.withheld.push_back(
          {.reason = Withheld::Reason::kDroppedMemoryEvents,
           .process = &process,
           .count = dropped,
           .pool = pool});
    }
    of_pool.find_cycles();
    of_pool.find_peak();
  }

  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    return std::pair(finding.details.index(), ~finding.bytes);
  });
  std::map<std::size_t, std::size_t> counts;
  std::erase_if(findings, [&](const Finding& finding) {
    return ++counts[finding.details.index()] > kLinesOfOneKind;
  });
  return detected;
}

}  // namespace gpuprof::analysis
