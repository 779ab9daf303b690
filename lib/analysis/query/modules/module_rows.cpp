#include "lib/analysis/query/modules/module_rows.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <utility>

#include "lib/analysis/query/shapes.h"
#include "lib/base/error.h"

namespace gpuprof::analysis {
namespace {

using NodeId = ModuleTree::NodeId;

struct ModuleSums {
  std::vector<Row> rows;  // By node.
  // Of the nodes with a total, the largest first. The roots are kNoModule's.
  std::vector<std::vector<NodeId>> children;
};

ModuleSums sum_modules(const ModuleTree& tree,
                       std::span<const Sample> samples) {
  std::vector<Row> by_place(tree.place_count());
  bool any_tied = false;
  for (const Sample& sample : samples) {
    Row& sums = by_place[tree.place_id(sample.stack)];
    sums.self += sample.value;
    if (sample.events != nullptr) {
      sums.events += sample.events->count;
      sums.bytes += sample.events->bytes;
    }
    any_tied = any_tied || tree.place_of(sample.stack).pass == Pass::kBackward;
  }

  const std::size_t count = tree.nodes().size();
  ModuleSums sums{
      std::vector<Row>(count, {.passes = Passes{.is_tied = any_tied}}),
      std::vector<std::vector<NodeId>>(count)};
  for (std::uint32_t id = 0; id < by_place.size(); ++id) {
    const ModuleTree::Place& place = tree.place(id);
    const Row& part = by_place[id];
    Row& innermost = sums.rows[place.innermost];
    innermost.self += part.self;
    innermost.events += part.events;
    innermost.bytes += part.bytes;
    for (const NodeId node : place.nodes) {
      Row& row = sums.rows[node];
      row.total += part.self;
      if (place.pass == Pass::kForward) row.passes->forward += part.self;
      if (place.pass == Pass::kBackward) row.passes->backward += part.self;
      if (place.pass == Pass::kRecompute) row.passes->recompute += part.self;
    }
  }
  for (NodeId id = 0; id < count; ++id) {
    if (sums.rows[id].total == 0) continue;
    const ModuleTree::Node& node = tree.nodes()[id];
    sums.rows[id].frame = node.frame;
    sums.rows[id].depth = node.depth;
    if (id > ModuleTree::kUntiedBackward) {
      sums.children[node.parent].push_back(id);
    }
  }
  for (std::vector<NodeId>& siblings : sums.children) {
    std::ranges::stable_sort(siblings, std::greater(),
                             [&](NodeId id) { return sums.rows[id].total; });
  }
  return sums;
}

// A sampled time is of another span than the calls, and too coarse. So on the
// CPU a rate is over the operators' own time, as it is over the kernels' on a
// GPU.
void add_flops(const View& view, const ModuleTree& tree, ModuleSums& sums) {
  const std::vector<Sample> samples = flop_samples(view);
  if (samples.empty()) return;
  const ModuleSums flops = sum_modules(tree, samples);
  const ModuleSums times = view.options().metric == Metric::kGpu
                               ? sums
                               : sum_modules(tree, operator_time_samples(view));
  for (std::size_t id = 0; id < sums.rows.size(); ++id) {
    std::optional<Passes>& passes = sums.rows[id].passes;
    const std::uint64_t count = flops.rows[id].total;
    const auto time = static_cast<Nanos>(times.rows[id].total);
    if (!passes || count == 0) continue;
    passes->flops = count;
    if (time > 0) {
      passes->flops_per_second = static_cast<double>(count) / to_seconds(time);
    }
  }
}

bool is_match(const std::string& pattern, const Frame& module) {
  const auto fits = [](const std::string& glob, const std::string& text) {
    return ::fnmatch(glob.c_str(), text.c_str(), 0) == 0;
  };
  return pattern == module.name || fits(pattern, module.name) ||
         fits("*." + pattern, module.name) ||
         fits(pattern, module.qualified_name) ||
         (pattern.find(':') != pattern.npos &&
          fits(pattern, module.model + ":" + module.name));
}

// Divides the largest of the modules in hand until there are several that
// matter.
std::vector<NodeId> frontier_of(const ModuleSums& sums) {
  constexpr std::ptrdiff_t kSeveral = 3;
  constexpr std::uint64_t kSmallPart = 100;
  const auto total_of = [&](NodeId id) { return sums.rows[id].total; };
  std::vector<NodeId> frontier = sums.children[ModuleTree::kNoModule];
  while (!frontier.empty()) {
    const NodeId largest = frontier.front();
    const Row& row = sums.rows[largest];
    if (row.self > row.total / 2 || sums.children[largest].empty() ||
        (row.depth > 0 && std::ranges::count_if(frontier, [&](NodeId id) {
                            return sums.rows[id].depth > 0 &&
                                   total_of(id) > row.total / kSmallPart;
                          }) >= kSeveral)) {
      break;
    }
    frontier.erase(frontier.begin());
    frontier.insert(frontier.end(), sums.children[largest].begin(),
                    sums.children[largest].end());
    std::ranges::stable_sort(frontier, std::greater(), total_of);
  }
  return frontier;
}

}  // namespace

std::vector<Row> module_rows(const View& view, std::span<const Sample> samples,
                             ModuleTreeOptions options, bool with_flops) {
  const ModuleTree tree(view.stacks(), options);
  ModuleSums sums = sum_modules(tree, samples);
  if (with_flops) add_flops(view, tree, sums);
  std::vector<Row> rows;
  const auto& roots = sums.children[ModuleTree::kNoModule];
  std::vector<NodeId> pending(roots.rbegin(), roots.rend());
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    rows.push_back(std::move(sums.rows[id]));
    pending.insert(pending.end(), sums.children[id].rbegin(),
                   sums.children[id].rend());
  }
  for (const NodeId id : {ModuleTree::kUntiedBackward, ModuleTree::kNoModule}) {
    if (sums.rows[id].total > 0) rows.push_back(std::move(sums.rows[id]));
  }
  return rows;
}

std::vector<Sample> samples_in_modules(const View& view,
                                       std::span<const Sample> samples,
                                       std::span<const std::string> patterns) {
  const ModuleTree tree(view.stacks());
  std::vector<bool> matches(tree.nodes().size());
  bool any_matches = false;
  for (NodeId id = ModuleTree::kUntiedBackward + 1; id < matches.size(); ++id) {
    matches[id] = std::ranges::any_of(patterns, [&](const auto& pattern) {
      return is_match(pattern, tree.nodes()[id].frame);
    });
    any_matches = any_matches || matches[id];
  }
  if (!any_matches) {
    throw Error(
        ErrorCode::kFailed,
        fmt::format("no module matches {}", fmt::join(patterns, " or ")),
        "`gpuprof report --by module` shows their names");
  }
  std::vector<Sample> kept;
  for (const Sample& sample : samples) {
    if (std::ranges::any_of(tree.place_of(sample.stack).nodes,
                            [&](NodeId id) -> bool { return matches[id]; })) {
      kept.push_back(sample);
    }
  }
  return kept;
}

std::vector<Row> largest_modules(const View& view,
                                 std::span<const Sample> samples) {
  const ModuleTree tree(view.stacks());
  ModuleSums sums = sum_modules(tree, samples);
  std::vector<NodeId> frontier = frontier_of(sums);
  const bool has_equal_layers =
      frontier.size() > 1 &&
      std::ranges::any_of(frontier.begin() + 1, frontier.end(), [&](NodeId id) {
        return tree.nodes()[id].is_index &&
               sums.rows[id].total > sums.rows[frontier.front()].total / 2;
      });
  if (has_equal_layers) {
    sums =
        sum_modules(ModuleTree(view.stacks(), {.folds_layers = true}), samples);
    frontier = frontier_of(sums);
  }
  std::vector<Row> rows;
  rows.reserve(frontier.size());
  for (const NodeId id : frontier) rows.push_back(std::move(sums.rows[id]));
  return rows;
}

}  // namespace gpuprof::analysis
