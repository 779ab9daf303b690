#include "lib/analysis/query/table.h"

#include <algorithm>

#include "lib/analysis/query/call_tree.h"
#include "lib/analysis/query/modules/module_rows.h"
#include "lib/analysis/query/threads.h"

namespace gpuprof::analysis {
namespace {

ThreadSet left_out_of(const View& view, const TableOptions& options) {
  if (options.grouping != Grouping::kPhase) {
    return options.with_idle_threads ? ThreadSet() : idle_threads(view);
  }
  const ThreadSet loops = loop_threads(view);
  ThreadSet others;
  for (const Sample& sample : view.samples()) {
    if (!loops.contains(sample.thread)) others.insert(sample.thread);
  }
  return others;
}

// Over a window all threads have about the same elapsed time.
std::uint64_t active_part(const Row& row) {
  std::uint64_t active = row.self;
  for (const auto& [state, value] : row.states) {
    if (state.activity == Activity::kBlocked) active -= value;
  }
  return active;
}

std::vector<Row> rows_of(const View& view, std::span<const Sample> samples,
                         const TableOptions& options) {
  if (options.grouping == Grouping::kTree) return call_tree(view, samples);
  if (options.grouping != Grouping::kModule) {
    return group(view, samples, options.grouping);
  }
  return module_rows(view, samples, {.folds_layers = options.folds_layers},
                     /*with_flops=*/options.modules.empty());
}

}  // namespace

RowTable table_of(const View& view, const TableOptions& options) {
  const Grouping grouping = options.grouping;
  if (grouping == Grouping::kCollective) return {};
  const bool by_owner = is_by_owner(grouping);
  const ThreadSet left_out =
      by_owner ? ThreadSet() : left_out_of(view, options);
  std::vector<Sample> kept;
  if (!left_out.empty()) {
    kept = samples_of_threads(
        view, [&](const Thread* thread) { return !left_out.contains(thread); });
  }
  std::span<const Sample> samples = left_out.empty() ? view.samples() : kept;
  const std::uint64_t total = sum(samples);
  if (!options.modules.empty()) {
    kept = samples_in_modules(view, samples, options.modules);
    samples = kept;
  }

  RowTable table{rows_of(view, samples, options), total, 0, left_out.size()};
  std::vector<Row>& rows = table.rows;
  const std::size_t count =
      options.limit == 0 ? rows.size() : std::min(options.limit, rows.size());
  table.more_rows = rows.size() - count;
  if (grouping == Grouping::kTree || grouping == Grouping::kModule) {
    prune_call_tree(rows, count);
  } else if (options.by_total) {
    std::ranges::stable_sort(rows, std::greater(), &Row::total);
  } else if (by_owner && grouping != Grouping::kRank &&
             !options.with_idle_threads) {
    std::ranges::stable_sort(rows, std::greater(), active_part);
  }
  rows.resize(count);
  return table;
}

}  // namespace gpuprof::analysis
