#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "lib/analysis/findings.h"
#include "lib/analysis/phrases.h"
#include "lib/analysis/query/frame_rules.h"
#include "lib/base/text.h"
#include "lib/capture/pools.h"

namespace gpuprof::analysis {
namespace {

constexpr std::uint64_t kLeastLeak = 32 << 10;
constexpr std::size_t kLeastLeakedBlocks = 6;
constexpr Nanos kShortestLeak = kSecond;
constexpr std::uint64_t kLeastCycle = 1 << 20;
constexpr std::uint64_t kLeastPeak = 16 << 20;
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

std::string place_of(Line line) {
  return line == nullptr ? "code without a Python line" : place_text(*line);
}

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
  std::string holders_of(const OutOfMemory& failure) const;
  void add(const char* kind, Line line, std::uint64_t bytes, std::string text) {
    findings_.push_back({kind, line == nullptr ? "" : line->file,
                         line == nullptr ? 0 : line->line,
                         &profile_.processes[pool_.process], std::move(text),
                         bytes});
  }

  const Profile& profile_;
  const MemoryPool& pool_;
  std::vector<Finding>& findings_;
  std::string where_;
  std::map<Line, BlockTally> lines_;
  // By all the user's lines, innermost first: one helper may serve a leak and a
  // cache.
  std::map<std::vector<Line>, BlockTally> paths_;
};

PoolFindings::PoolFindings(const Profile& profile, const MemoryPool& pool,
                           std::vector<Finding>& findings)
    : profile_(profile),
      pool_(pool),
      findings_(findings),
      where_(analysis::place_of(pool)) {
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
  const Line own = profile_.stacks.innermost(stack, [&](const Frame& frame) {
    return is_python(frame) && is_own_code(frame.file);
  });
  return own != nullptr ? own : profile_.stacks.innermost(stack, is_python);
}

std::vector<Line> PoolFindings::path_of(StackId stack) const {
  std::vector<Line> path = {line_of(stack)};
  for (; stack != kEmptyStack; stack = profile_.stacks.caller(stack)) {
    const Frame& frame = profile_.stacks.top(stack);
    if (&frame != path.back() && frame.kind == Frame::Kind::kPython &&
        is_own_code(frame.file)) {
      path.push_back(&frame);
    }
  }
  return path;
}

std::string PoolFindings::holders_of(const OutOfMemory& failure) const {
  std::map<std::string, std::uint64_t> by_place;
  for (const auto& [stack, bytes] : failure.holders) {
    by_place[stack == pool_.sites.front().stack ? "before the capture"
                                                : place_of(line_of(stack))] +=
        bytes;
  }
  std::vector<std::pair<std::uint64_t, std::string>> largest;
  largest.reserve(by_place.size());
  for (const auto& [place, bytes] : by_place) {
    largest.emplace_back(bytes, place);
  }
  std::ranges::sort(largest, std::greater());
  std::vector<std::string> parts;
  for (const auto& [bytes, place] : largest) {
    if (parts.size() < kLinesOfOneKind) {
      parts.push_back(fmt::format("{} from {}", bytes_text(bytes), place));
    }
  }
  return parts.empty()
             ? ""
             : fmt::format(" The largest holders: {}.", fmt::join(parts, ", "));
}

void PoolFindings::find_failure() {
  if (pool_.failures.empty()) return;
  const OutOfMemory& failure = pool_.failures.back();
  const Line line = line_of(failure.stack);
  std::string text = fmt::format(
      "{} asked for {} of {}, and there was no room{}.", place_of(line),
      bytes_text(failure.request), where_,
      pool_.failure_count > 1
          ? fmt::format(" (the last of {} failures)", pool_.failure_count)
          : "");
  text += holders_of(failure);
  if (const auto reserved = failure.level.reserved) {
    // PyTorch has given back every unused segment before it fails, so the rest
    // is gaps.
    const std::uint64_t gaps =
        *reserved - std::min(*reserved, failure.level.allocated);
    text += gaps >= failure.request
                ? fmt::format(
                      " Fragmentation is the cause: {} was free, but in "
                      "smaller pieces. Try "
                      "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
                      bytes_text(gaps))
                : fmt::format(
                      " Fragmentation alone does not explain it: {} was in "
                      "use, and only {} free within what "
                      "PyTorch had reserved.",
                      bytes_text(failure.level.allocated), bytes_text(gaps));
  }
  add("oom", line, failure.request, std::move(text));
}

// A leak leaves blocks behind at an even pace, from its start to the end. A
// warm-up or a cache that fills leaves only early ones, and a cache that evicts
// only late ones.
bool PoolFindings::is_leak(const BlockTally& tally) const {
  constexpr Nanos kParts = 4;
  if (tally.survivors.size() < kLeastLeakedBlocks || tally.collections > 0) {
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
  if (kept < kLeastLeak ||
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
  struct Leak {
    std::vector<Survivor> blocks;
    std::set<Line> callers;
  };
  std::map<Line, Leak> leaks;
  for (const auto& [path, tally] : paths_) {
    if (!is_leak(tally)) continue;
    Leak& leak = leaks[path.front()];
    leak.blocks.insert(leak.blocks.end(), tally.survivors.begin(),
                       tally.survivors.end());
    leak.callers.insert(path.size() > 1 ? path[1] : nullptr);
  }
  for (const auto& [line, leak] : leaks) {
    const Line caller =
        leak.callers.size() == 1 ? *leak.callers.begin() : nullptr;
    const std::uint64_t kept = bytes_of(leak.blocks);
    add("leak", line, kept,
        fmt::format(
            "{}{} keeps adding to {}: {} in {} blocks over {:.1f} s, still "
            "held. Look for a list or "
            "dict that collects them, and bound it, or keep only .item() of "
            "each.",
            place_of(line),
            caller == nullptr
                ? ""
                : fmt::format(", called from {},", place_of(caller)),
            where_, bytes_text(kept), leak.blocks.size(),
            to_seconds(pool_.last_allocation - first_birth(leak.blocks))));
  }
}

void PoolFindings::find_cycles() {
  for (const auto& [line, tally] : lines_) {
    if (tally.collected < kLeastCycle ||
        2 * tally.collected < tally.allocated - tally.live) {
      continue;
    }
    add("cycle", line, tally.collected,
        fmt::format(
            "{} makes tensors that only the garbage collector frees: {} of {} "
            "in {} blocks. A reference "
            "cycle holds them; break it, or delete them when they are done.",
            place_of(line), bytes_text(tally.collected), where_,
            tally.collections));
  }
}

// What makes a peak is the part that comes and goes. What is live at the end
// does not tell which that is, because a window may end on the peak.
void PoolFindings::find_peak() {
  if (pool_.peak.allocated < kLeastPeak) return;
  const auto& [line, tally] =
      *std::ranges::max_element(lines_, {}, [](const auto& entry) {
        const BlockTally& held = entry.second;
        return std::pair(held.temporary_at_peak, held.at_peak);
      });
  if (tally.at_peak == 0) return;
  add("peak", line, tally.at_peak,
      fmt::format("{} holds {} when {} peaks at {}, {:.1f} s in.",
                  place_of(line), bytes_text(tally.at_peak), where_,
                  bytes_text(pool_.peak.allocated),
                  to_seconds(pool_.peak.time)));
}

}  // namespace

std::vector<Finding> memory_findings(const View& view,
                                     std::vector<Notice>& withheld) {
  const Profile& profile = view.profile();
  std::vector<Finding> findings;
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
      withheld.push_back(
          {fmt::format("findings of leaks in the pool {} of process {} are "
                       "withheld, since {} of its events were dropped",
                       pool->name, process.pid, dropped),
           kFewerDrops});
    }
    of_pool.find_cycles();
    of_pool.find_peak();
  }

  constexpr std::array kOrder = {"oom", "leak", "cycle", "peak"};
  std::ranges::stable_sort(findings, {}, [&](const Finding& finding) {
    return std::pair(std::ranges::find(kOrder, finding.kind) - kOrder.begin(),
                     ~finding.bytes);
  });
  std::map<std::string, std::size_t> counts;
  std::erase_if(findings, [&](const Finding& finding) {
    return ++counts[finding.kind] > kLinesOfOneKind;
  });
  return findings;
}

}  // namespace gpuprof::analysis
