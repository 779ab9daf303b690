#include "lib/analysis/memory/memory_findings.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "lib/analysis/memory/leaks.h"
#include "lib/capture/pools.h"

namespace gpuprof::analysis {
namespace {

constexpr std::uint64_t kMinCycle = 1 << 20;
constexpr std::uint64_t kMinTemporary = 64 << 20;
constexpr std::size_t kLinesOfOneKind = 3;

struct LineTally {
  std::uint64_t freed = 0;
  std::uint64_t at_peak = 0;
  // What makes a peak is the part that comes and goes. What is live at the end
  // does not tell which that is, because a window may end on the peak.
  std::uint64_t temporary_at_peak = 0;
  std::uint64_t largest_temporary = 0;  // One block of that.
  std::uint64_t collections = 0;
  std::uint64_t collected = 0;
};

std::map<const Frame*, LineTally> tally_lines(const PoolSites& pool) {
  std::map<const Frame*, LineTally> lines;
  for (std::size_t i = 0; i < pool.sites.size(); ++i) {
    const MemorySite& site = pool.pool->sites[i];
    if (site.allocations == 0) continue;
    LineTally& tally = lines[pool.sites[i].line()];
    const std::uint64_t temporary = std::min(site.at_peak, site.largest_fall);
    tally.freed += site.allocated - site.live;
    tally.at_peak += site.at_peak;
    tally.temporary_at_peak += temporary;
    tally.collections += site.collections;
    tally.collected += site.collected;
    // A gradient is as large as its weight, and the user cannot change that.
    if (!pool.sites[i].in_update) {
      tally.largest_temporary =
          std::max(tally.largest_temporary, std::min(temporary, site.largest));
    }
  }
  return lines;
}

std::uint64_t bytes_of(const std::vector<FoundLeak>& leaks) {
  std::uint64_t bytes = 0;
  for (const FoundLeak& leak : leaks) bytes += leak.growth.bytes;
  return bytes;
}

FailedAllocation::Reserve::Verdict judge_gaps(const FailedAllocation& details,
                                              std::uint64_t gaps,
                                              const SiteFacts& requester) {
  using Verdict = FailedAllocation::Reserve::Verdict;
  const OutOfMemory& failure = details.pool->failures.back();
  const std::uint64_t in_use = failure.level.allocated;
  // With less than a tenth in gaps, the job would have failed a moment later.
  if (gaps < std::max(failure.request, (in_use + gaps) / 10)) {
    return Verdict::kTooLittleFree;
  }
  std::uint64_t held_by_requester = 0;
  for (const FailedAllocation::Holder& holder : details.holders) {
    if (holder.place == requester.line()) held_by_requester += holder.bytes;
  }
  const bool has_fitted_before =
      details.pool->peak.allocated >= in_use + failure.request;
  const bool would_ask_again = requester.in_module || requester.in_update ||
                               held_by_requester / 4 > failure.request;
  return would_ask_again && !has_fitted_before ? Verdict::kStillGrowing
                                               : Verdict::kFragmented;
}

class ProcessFindings {
 public:
  ProcessFindings(const Profile& profile, const Process& process,
                  const MemoryPool* host, Detected& detected);

  // For each pool of tensors, and then once for the host's.
  void examine(const MemoryPool& pool);
  void examine_host();

 private:
  bool has_all_events(const MemoryPool& pool);
  std::vector<FoundLeak> find_failure(const PoolSites& sites, bool is_whole);
  void find_cycles(const MemoryPool& pool,
                   const std::map<const Frame*, LineTally>& lines);
  void find_peak(const MemoryPool& pool,
                 const std::map<const Frame*, LineTally>& lines,
                 std::uint64_t leaked);
  std::optional<std::uint64_t> limit_of(const MemoryPool& pool) const;
  const PoolSites* host() const { return host_ ? &*host_ : nullptr; }
  void add(FindingDetails details, const Frame* line, std::uint64_t bytes) {
    detected_.findings.push_back({std::move(details), line, &process_, bytes});
  }

  const Profile& profile_;
  const Process& process_;
  Detected& detected_;
  std::optional<PoolSites> host_;
  std::vector<FoundLeak> tensor_leaks_;
};

ProcessFindings::ProcessFindings(const Profile& profile, const Process& process,
                                 const MemoryPool* host, Detected& detected)
    : profile_(profile), process_(process), detected_(detected) {
  if (host != nullptr) host_.emplace(profile, *host);
}

// A dropped free would look like a leak.
bool ProcessFindings::has_all_events(const MemoryPool& pool) {
  const std::uint64_t dropped = pool.name == capture::kDriverPool
                                    ? process_.dropped.gpu
                                    : process_.dropped.host;
  if (dropped > 0) {
    detected_.withheld.push_back(
        {.reason = Withheld::Reason::kDroppedMemoryEvents,
         .process = &process_,
         .count = dropped,
         .pool = &pool});
  }
  return dropped == 0;
}

// Returns the leaks up to the failure.
std::vector<FoundLeak> ProcessFindings::find_failure(const PoolSites& sites,
                                                     bool is_whole) {
  // The least share of what the window allocated for a leak to be the cause.
  constexpr std::uint64_t kLeakShare = 20;

  const MemoryPool& pool = *sites.pool;
  const OutOfMemory& failure = pool.failures.back();
  FailedAllocation details{&pool};
  std::uint64_t attributed = 0;
  for (const auto& [stack, bytes] : failure.holders) {
    const Frame* owner =
        profile_.stacks.innermost(stack, profile::is_owner_marker);
    const bool is_old = owner != nullptr || stack == pool.sites.front().stack;
    details.holders.push_back(
        {is_old ? owner : site_facts(profile_, stack).line(), is_old, bytes});
    if (!is_old) attributed += bytes;
  }
  // PyTorch has given back every unused segment before it fails, so what is
  // reserved and not allocated lies in gaps.
  const std::uint64_t reserved = failure.level.reserved.value_or(0);
  const std::uint64_t gaps =
      reserved - std::min(reserved, failure.level.allocated);

  std::vector<FoundLeak> leaks;
  if (is_whole) leaks = find_leaks(sites, LeakHorizon::kLastFailure, host());
  const std::uint64_t leaked = bytes_of(leaks);
  const SiteFacts requester = site_facts(profile_, failure.stack);
  const Frame* place = requester.line();
  if (!leaks.empty() && leaked + gaps >= failure.request &&
      leaked >= attributed / kLeakShare) {
    const FoundLeak& worst = leaks.front();
    details.by_leak = {worst.details, worst.growth.bytes,
                       std::exchange(place, worst.place)};
  } else if (failure.level.reserved) {
    details.reserve = {failure.level.allocated, gaps,
                       judge_gaps(details, gaps, requester)};
  }
  add(std::move(details), place, failure.request);
  return leaks;
}

void ProcessFindings::find_cycles(
    const MemoryPool& pool, const std::map<const Frame*, LineTally>& lines) {
  for (const auto& [line, tally] : lines) {
    if (tally.collected >= kMinCycle && 2 * tally.collected >= tally.freed) {
      add(ReferenceCycle{&pool, tally.collections}, line, tally.collected);
    }
  }
}

std::optional<std::uint64_t> ProcessFindings::limit_of(
    const MemoryPool& pool) const {
  for (const Gpu& gpu : profile_.gpus) {
    if (pool.name != capture::kCpuPool && gpu.process == pool.process &&
        gpu.ordinal == pool.device && gpu.use.total_memory > 0U) {
      return gpu.use.total_memory;
    }
  }
  return std::nullopt;
}

void ProcessFindings::find_peak(const MemoryPool& pool,
                                const std::map<const Frame*, LineTally>& lines,
                                std::uint64_t leaked) {
  if (lines.empty()) return;
  const auto line_with_most = [&](std::uint64_t LineTally::*field) {
    return *std::ranges::max_element(
        lines, {}, [field](const auto& entry) { return entry.second.*field; });
  };
  const std::uint64_t peak = pool.peak.allocated;
  // A server that takes nine tenths of a device for its cache does so on
  // purpose.
  if (const auto limit = limit_of(pool); limit && peak >= *limit / 10 * 9) {
    const auto [line, tally] = line_with_most(&LineTally::temporary_at_peak);
    if (tally.temporary_at_peak >= peak / 20) {
      return add(MemoryPeak{&pool, limit}, line, tally.at_peak);
    }
  }
  // The pool "cpu" lacks what was there before the window, apart from models.
  const std::uint64_t process_peak =
      host_ && pool.name == capture::kCpuPool ? host_->pool->peak_resident : 0;
  const auto [line, tally] = line_with_most(&LineTally::largest_temporary);
  if (tally.largest_temporary >= std::max(kMinTemporary, process_peak / 8) &&
      2 * tally.largest_temporary + leaked > peak) {
    add(MemoryPeak{&pool}, line, tally.at_peak);
  }
}

void ProcessFindings::examine(const MemoryPool& pool) {
  const PoolSites sites(profile_, pool);
  const bool is_whole = has_all_events(pool);
  std::vector<FoundLeak> leaks;
  if (!pool.failures.empty()) leaks = find_failure(sites, is_whole);
  const bool went_on = pool.failures.empty() ||
                       pool.last_allocation > pool.failures.back().level.time;
  if (is_whole && went_on && leaks.empty()) {
    leaks = find_leaks(sites, LeakHorizon::kEnd, host());
  }
  const auto lines = tally_lines(sites);
  find_cycles(pool, lines);
  // A failure lists the holders already.
  if (pool.failures.empty()) find_peak(pool, lines, bytes_of(leaks));
  for (FoundLeak& leak : leaks) {
    add(leak.details, leak.place, leak.growth.bytes);
    tensor_leaks_.push_back(std::move(leak));
  }
}

void ProcessFindings::examine_host() {
  if (!host_ || !has_all_events(*host_->pool)) return;
  const MemoryPool& pool = *host_->pool;
  std::vector<BlockGrowth> explained;
  for (const FoundLeak& leak : tensor_leaks_) {
    if (leak.details.pool->name != capture::kCpuPool) continue;
    explained.push_back({leak.growth.stretch, leak.growth.bytes});
  }
  bool has_withheld = false;
  for (const FoundLeak& leak : find_leaks(*host_, LeakHorizon::kEnd, host())) {
    if (std::ranges::any_of(tensor_leaks_, [&](const FoundLeak& of_tensors) {
          return comes_with(leak, *host_, of_tensors);
        })) {
      continue;
    }
    // The frees of blocks from before the window are not seen, so a long queue
    // looks the same. Only a leak makes the process grow.
    const BlockGrowth& growth = leak.growth;
    if (was_watched_from_start(pool.process_sizes, growth.stretch.start) ||
        process_grew(pool.process_sizes, growth, explained)) {
      add(leak.details, leak.place, growth.bytes);
      explained.push_back({growth.stretch, growth.bytes});
    } else if (!std::exchange(has_withheld, true)) {
      detected_.withheld.push_back({.reason = Withheld::Reason::kNoGrowth,
                                    .process = &process_,
                                    .count = growth.bytes,
                                    .pool = &pool,
                                    .place = leak.place});
    }
  }
}

void examine_process(const Profile& profile,
                     const std::vector<const MemoryPool*>& pools,
                     Detected& detected) {
  const auto host = std::ranges::find_if(pools, &MemoryPool::is_sampled);
  ProcessFindings findings(profile, profile.processes[pools.front()->process],
                           host == pools.end() ? nullptr : *host, detected);
  for (const MemoryPool* pool : pools) {
    // PyTorch's cache keeps what it takes from the driver, by design.
    const auto is_cache_above = [pool](const MemoryPool* other) {
      return pool->name == capture::kDriverPool &&
             other->name == capture::kCudaPool && other->device == pool->device;
    };
    if (!pool->is_snapshot && !pool->is_sampled &&
        std::ranges::none_of(pools, is_cache_above)) {
      findings.examine(*pool);
    }
  }
  findings.examine_host();
}

}  // namespace

Detected memory_findings(const View& view) {
  std::map<std::size_t, std::vector<const MemoryPool*>> by_process;
  for (const MemoryPool* pool : view.pools()) {
    by_process[pool->process].push_back(pool);
  }
  Detected detected;
  for (const auto& [process, pools] : by_process) {
    examine_process(view.profile(), pools, detected);
  }

  std::vector<Finding>& findings = detected.findings;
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
