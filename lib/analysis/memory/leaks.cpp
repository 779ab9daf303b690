#include "lib/analysis/memory/leaks.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "lib/analysis/memory/kept_graph.h"

namespace gpuprof::analysis {
namespace {

constexpr std::uint64_t kMinLeak = 32 << 10;
// Every Python program keeps some small objects as it goes.
constexpr std::uint64_t kMinHostLeak = 2 << 20;
constexpr std::uint64_t kMinEnlargement = 16 << 20;
constexpr Nanos kShortestLeak = kSecond;
// A model has fewer layers than this, and its forward pass takes less time.
constexpr std::size_t kMoreThanLayers = 200;
constexpr Nanos kLongerThanForward = 10 * kSecond;
// The C++ and Python objects of one tensor take less than this.
constexpr std::uint64_t kMaxTensorOverhead = 4 << 10;

struct PathBlocks {
  std::vector<Survivor> survivors;
  std::vector<profile::Eviction> evictions;
  bool is_collected = false;
};

void merge(const BlockGrowth& more, BlockGrowth& into) {
  into.stretch = into.blocks.empty()
                     ? more.stretch
                     : Stretch{std::min(into.stretch.start, more.stretch.start),
                               more.stretch.end};
  into.bytes += more.bytes;
  into.blocks.insert(into.blocks.end(), more.blocks.begin(), more.blocks.end());
}

class LeakFinder {
 public:
  LeakFinder(const PoolSites& pool, LeakHorizon horizon);

  void find_blocks();
  void find_graph_of_tensors(const PoolSites& host);
  void find_graph_on_host(const PoolSites& host);
  void find_growing_blocks();
  std::vector<FoundLeak> take() &&;

 private:
  bool grows_with_each_pass(std::span<const Survivor> blocks) const;
  std::optional<BlockGrowth> growth_of(const PathBlocks& path) const;
  std::optional<BlockGrowth> leak_of(const PathBlocks& path) const;
  bool evicts(const PathBlocks& path, const BlockGrowth& growth) const;
  bool outlasts_a_step(const BlockGrowth& growth) const;
  bool trains_during(const Stretch& stretch) const {
    return stretch.quarters_with(pool_.backward_passes) >= 3;
  }
  bool holds_saved_tensors(const KeptGraph& graph,
                           const BlockGrowth& all) const;
  void add(Leak::Form form, const Frame* place, const Frame* caller,
           BlockGrowth growth) {
    leaks_.push_back(
        {{&pool_, caller, growth.blocks.size(), growth.stretch.length(), form},
         place,
         std::move(growth)});
  }

  const MemoryPool& pool_;
  const std::vector<SiteFacts>& sites_;
  LeakHorizon horizon_;
  const std::vector<Survivor>& survivors_;
  Nanos end_;
  std::map<std::vector<const Frame*>, PathBlocks> paths_;
  std::vector<FoundLeak> leaks_;
};

LeakFinder::LeakFinder(const PoolSites& pool, LeakHorizon horizon)
    : pool_(*pool.pool),
      sites_(pool.sites),
      horizon_(horizon),
      survivors_(horizon == LeakHorizon::kEnd ? pool_.survivors
                                              : pool_.at_failure),
      end_(pool_.last_allocation) {
  if (horizon == LeakHorizon::kLastFailure && !survivors_.empty()) {
    end_ = std::ranges::max(survivors_, {}, &Survivor::born).born;
  } else if (!pool_.process_sizes.empty()) {
    // A job whose cache has filled may allocate too little to be sampled.
    end_ = std::max(end_, pool_.process_sizes.back().time);
  }
  // A job that trains one model after another can leak those too.
  const bool loads_are_start_up =
      !trains_during({pool_.first_allocation, end_});
  std::vector<PathBlocks*> by_site(sites_.size());
  for (std::size_t site = 0; site < sites_.size(); ++site) {
    const SiteFacts& facts = sites_[site];
    if (facts.in_start_up || (facts.in_model_load && loads_are_start_up)) {
      continue;
    }
    by_site[site] = &paths_[facts.path];
    by_site[site]->is_collected |= pool_.sites[site].collections > 0;
  }
  for (const Survivor& block : survivors_) {
    if (PathBlocks* path = by_site[block.site]) {
      path->survivors.push_back(block);
    }
  }
  for (const profile::Eviction& eviction : pool_.evictions) {
    PathBlocks* path = by_site[eviction.block.site];
    if (path != nullptr && eviction.time <= end_) {
      path->evictions.push_back(eviction);
    }
  }
}

// Over a short stretch, a queue or a list that is cleared now and then grows
// evenly too. But it has freed blocks of the same age, or older than the
// window.
bool LeakFinder::evicts(const PathBlocks& path,
                        const BlockGrowth& growth) const {
  const Stretch& stretch = growth.stretch;
  const Stretch last_quarter{end_ - stretch.length() / 4, end_};
  std::uint64_t evicted = 0;
  std::uint64_t evicted_late = 0;
  for (const auto& [block, time] : path.evictions) {
    if (time - block.born < stretch.length() / 3) continue;
    evicted += block.size;
    if (last_quarter.holds(time)) evicted_late += block.size;
  }
  const Stretch last_half{end_ - stretch.length() / 2, end_};
  const auto is_late = [&](Nanos time) { return last_half.holds(time); };
  return 4 * evicted > growth.bytes || 4 * evicted_late > growth.late_bytes ||
         2 * std::ranges::count_if(pool_.old_frees, is_late) >
             std::ranges::count_if(growth.blocks, is_late, &Survivor::born);
}

// A leak can fill a device within a second, and one forward pass that is too
// large, which also leaves its blocks evenly, can take longer.
bool LeakFinder::outlasts_a_step(const BlockGrowth& growth) const {
  const Stretch& stretch = growth.stretch;
  if (horizon_ == LeakHorizon::kEnd) return stretch.length() >= kShortestLeak;
  std::map<std::uint32_t, std::size_t> counts;
  bool in_module = true;
  for (const Survivor& block : growth.blocks) {
    if (++counts[block.site] == kMoreThanLayers) return true;
    in_module = in_module && sites_[block.site].in_module;
  }
  if (trains_during(stretch)) return true;
  if (!in_module) return stretch.length() >= kShortestLeak;
  // The loop around the module has run meanwhile.
  for (std::size_t site = 0; site < sites_.size(); ++site) {
    const MemorySite& use = pool_.sites[site];
    if (!sites_[site].in_module && use.allocations >= kMinLeakedBlocks &&
        stretch.holds(use.last_allocation) &&
        stretch.quarter_of(use.last_allocation) >= 2) {
      return true;
    }
  }
  return stretch.length() >= kLongerThanForward;
}

// Whether nearly each of many backward passes, up to the last, has been
// followed by a block that is still there.
bool LeakFinder::grows_with_each_pass(std::span<const Survivor> blocks) const {
  constexpr std::ptrdiff_t kMinPasses = 20;
  const auto& passes = pool_.backward_passes;
  std::set<std::ptrdiff_t> followed;
  for (const Survivor& block : blocks) {
    followed.insert(std::ranges::upper_bound(passes, block.born) -
                    passes.begin());
  }
  const std::ptrdiff_t last =
      std::ranges::upper_bound(passes, end_) - passes.begin();
  return std::ssize(followed) >= kMinPasses &&
         std::ssize(followed) >= (last - *followed.begin()) * 9 / 10;
}

// A loop that fills a device may do so within a few time slices, and so at no
// even pace by the clock.
std::optional<BlockGrowth> LeakFinder::growth_of(const PathBlocks& path) const {
  const std::vector<Survivor>& blocks = path.survivors;
  if (horizon_ != LeakHorizon::kLastFailure || !grows_with_each_pass(blocks)) {
    auto growth = steady_growth(blocks, end_);
    return growth && outlasts_a_step(*growth) ? growth : std::nullopt;
  }
  BlockGrowth growth{
      {std::ranges::min(blocks, {}, &Survivor::born).born, end_}};
  growth.blocks = blocks;
  for (const Survivor& block : blocks) growth.bytes += block.size;
  growth.late_bytes = growth.bytes / 4;
  return growth;
}

std::optional<BlockGrowth> LeakFinder::leak_of(const PathBlocks& path) const {
  if (path.is_collected) return std::nullopt;
  auto growth = growth_of(path);
  if (!growth || growth->bytes < (pool_.is_sampled ? kMinHostLeak : kMinLeak) ||
      evicts(path, *growth)) {
    return std::nullopt;
  }
  return growth;
}

void LeakFinder::find_blocks() {
  struct OfLine {
    BlockGrowth growth;
    std::set<const Frame*> callers;
  };
  std::map<const Frame*, OfLine> lines;
  for (const auto& [path, blocks] : paths_) {
    const auto growth = leak_of(blocks);
    if (!growth) continue;
    OfLine& line = lines[path.front()];
    merge(*growth, line.growth);
    line.callers.insert(path.size() > 1 ? path[1] : nullptr);
  }
  for (auto& [place, line] : lines) {
    add(Leak::Form::kBlocks, place,
        line.callers.size() == 1 ? *line.callers.begin() : nullptr,
        std::move(line.growth));
  }
}

// A backward pass frees what a graph has saved. The nodes of a list of outputs
// then stay, but the only tensors that do are those outputs.
bool LeakFinder::holds_saved_tensors(const KeptGraph& graph,
                                     const BlockGrowth& all) const {
  constexpr std::uint64_t kSmallPart = 50;
  std::map<std::size_t, std::uint64_t> results;  // Of the graph's operators.
  for (const Survivor& block : all.blocks) {
    if (all.stretch.quarter_of(block.born) < 3 &&
        graph.lines.contains(sites_[block.site].line())) {
      results[sites_[block.site].code_hash] += block.size;
    }
  }
  const auto large = std::ranges::count_if(results, [&](const auto& result) {
    return result.second > all.bytes / kSmallPart;
  });
  return large >= (trains_during(all.stretch) ? 2 : 1);
}

// The graph also holds its inputs, so all the pool's leaks count as one.
void LeakFinder::find_graph_of_tensors(const PoolSites& host) {
  BlockGrowth all;
  for (const FoundLeak& leak : leaks_) merge(leak.growth, all);
  const auto graph =
      leaks_.empty() ? std::nullopt : kept_graph(host, all.stretch);
  if (!graph || !holds_saved_tensors(*graph, all)) return;
  leaks_.clear();
  add(Leak::Form::kGraph, graph->last_line, nullptr, std::move(all));
}

// The nodes come from every line of a model, so no one line need be large.
void LeakFinder::find_graph_on_host(const PoolSites& host) {
  constexpr std::uint64_t kMaxBytesPerNodeByte = 16;
  std::vector<Survivor> nodes;
  std::ranges::copy_if(survivors_, std::back_inserter(nodes),
                       &Survivor::is_graph_node);
  const auto of_nodes = steady_growth(std::move(nodes), end_);
  const auto graph =
      of_nodes ? kept_graph(host, of_nodes->stretch) : std::nullopt;
  if (!graph) return;
  PathBlocks all;
  for (const auto& [path, blocks] : paths_) {
    if (!graph->lines.contains(path.front())) continue;
    std::ranges::copy(blocks.survivors, std::back_inserter(all.survivors));
    std::ranges::copy(blocks.evictions, std::back_inserter(all.evictions));
  }
  auto growth = leak_of(all);
  if (!growth || growth->bytes > kMaxBytesPerNodeByte * graph->node_bytes) {
    return;
  }
  std::erase_if(leaks_, [&](const FoundLeak& leak) {
    return graph->lines.contains(leak.place);
  });
  add(Leak::Form::kGraph, graph->last_line, nullptr, std::move(*growth));
}

// As by `all = cat([all, new])`. Within a module, that is a cache of keys and
// values, which ends with its sequence.
void LeakFinder::find_growing_blocks() {
  std::map<std::uint32_t, std::vector<Survivor>> by_site;
  for (const Survivor& block : survivors_) {
    const SiteFacts& facts = sites_[block.site];
    if (block.size >=
            std::max(kMinEnlargement, pool_.sites[block.site].largest) &&
        !facts.in_module && !facts.in_start_up) {
      by_site[block.site];
    }
  }
  for (const Survivor& step : pool_.enlargements) {
    const auto site = by_site.find(step.site);
    if (site != by_site.end()) site->second.push_back(step);
  }
  for (auto& [site, steps] : by_site) {
    const std::vector<const Frame*>& path = sites_[site].path;
    auto growth = steady_enlargement(std::move(steps), end_);
    if (growth && growth->bytes >= kMinEnlargement &&
        growth->stretch.length() >= kShortestLeak &&
        std::ranges::count(leaks_, path.front(), &FoundLeak::place) == 0) {
      add(Leak::Form::kGrowingBlock, path.front(),
          path.size() > 1 ? path[1] : nullptr, std::move(*growth));
    }
  }
}

std::vector<FoundLeak> LeakFinder::take() && {
  std::ranges::stable_sort(leaks_, std::greater(), [](const FoundLeak& leak) {
    return leak.growth.bytes;
  });
  return std::move(leaks_);
}

}  // namespace

std::vector<FoundLeak> find_leaks(const PoolSites& pool, LeakHorizon horizon,
                                  const PoolSites* host) {
  LeakFinder finder(pool, horizon);
  finder.find_blocks();
  if (host == &pool) {
    finder.find_graph_on_host(*host);
  } else if (host != nullptr) {
    finder.find_graph_of_tensors(*host);
  }
  finder.find_growing_blocks();
  return std::move(finder).take();
}

bool comes_with(const FoundLeak& on_host, const PoolSites& host,
                const FoundLeak& of_tensors) {
  const std::uint64_t bytes = on_host.growth.bytes;
  if (on_host.details.form == Leak::Form::kGraph) {
    const auto graph = kept_graph(host, on_host.growth.stretch);
    return of_tensors.details.form == Leak::Form::kGraph ||
           (graph && graph->lines.contains(of_tensors.place));
  }
  return (on_host.place == of_tensors.place &&
          bytes <= of_tensors.growth.bytes) ||
         bytes <= kMaxTensorOverhead * of_tensors.details.blocks;
}

}  // namespace gpuprof::analysis
