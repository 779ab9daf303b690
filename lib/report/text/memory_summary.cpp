#include "lib/report/text/memory_summary.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "lib/analysis/memory/owners.h"
#include "lib/base/text.h"
#include "lib/report/words/owners.h"
#include "lib/report/words/phrases.h"
#include "lib/report/words/words.h"

namespace gpuprof::report {
namespace {

using profile::MemoryLevel;

constexpr std::size_t kPoolsListed = 8;
constexpr std::uint64_t kFewOwnedBytes = 1 << 20;

constexpr std::size_t kChartWidth = 60;

void print_charts(const profile::MemoryPool& pool, Nanos duration,
                  Output& output) {
  constexpr std::array kBars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  std::uint64_t top = 0;
  for (const MemoryLevel& level : pool.timeline) {
    top = std::max({top, level.allocated, level.reserved.value_or(0)});
  }
  if (top == 0) return;
  const auto bar = [&](std::optional<std::uint64_t> bytes) {
    return bytes ? kBars[*bytes / (top / kBars.size() + 1)] : " ";
  };

  std::string allocated_bars;
  std::string reserved_bars;
  auto level = pool.timeline.begin();
  for (std::size_t column = 1; column <= kChartWidth; ++column) {
    const Nanos end =
        duration / Nanos{kChartWidth} * static_cast<Nanos>(column);
    std::optional<std::uint64_t> allocated;
    std::optional<std::uint64_t> reserved;
    if (level != pool.timeline.begin()) {
      allocated = level[-1].allocated_after;
      reserved = level[-1].reserved;
    }
    for (; level != pool.timeline.end() &&
           (level->time < end || column == kChartWidth);
         ++level) {
      allocated = std::max(allocated.value_or(0), level->allocated);
      reserved = std::max(reserved, level->reserved);
    }
    allocated_bars += bar(allocated);
    reserved_bars += bar(reserved);
  }
  output.print("    allocated |{}|\n", allocated_bars);
  if (pool.end.reserved) output.print("    reserved  |{}|\n", reserved_bars);
}

}  // namespace

void print_pools(const analysis::View& view, bool with_charts, Output& output) {
  std::vector<const profile::MemoryPool*> pools = view.pools();
  const auto is_other = [&](const profile::MemoryPool* pool) {
    return pool->name != view.pool_name();
  };
  std::ranges::stable_sort(pools, {}, is_other);
  const auto listed =
      std::span(pools).first(std::min(pools.size(), kPoolsListed));
  // The lines that follow are of the pool in view, so that comes last.
  std::ranges::stable_sort(listed, std::greater(), is_other);
  for (const profile::MemoryPool* pool : listed) {
    output.print("{}, {}: {}{}",
                 short_name(view.profile().processes[pool->process]),
                 printable(pool_text(*pool)), pool->is_sampled ? "about " : "",
                 bytes_text(pool->end.allocated));
    if (!pool->is_snapshot) {
      output.print(" at the end, {} at the peak",
                   bytes_text(pool->peak.allocated));
    }
    if (pool->end.reserved) {
      output.print("; {} reserved\n", bytes_text(*pool->end.reserved));
    } else {
      output.print(", of {}what was allocated in the window\n",
                   pool->old_blocks.empty() ? "" : "the model's state and ");
    }
    // Adam keeps a few bytes on the CPU for each parameter on a GPU.
    if (pool->all_owned().total() > (is_other(pool) ? kFewOwnedBytes : 0)) {
      output.print("    {}\n", owners_text(*pool));
    }
    if (with_charts && pool->name == view.pool_name()) {
      print_charts(*pool, view.profile().duration, output);
    }
  }
  if (pools.size() > kPoolsListed) {
    output.print("and {}; see `gpuprof report --json`.\n",
                 counted(pools.size() - kPoolsListed, "more pool"));
  }
}

void print_owning_modules(const analysis::View& view, std::size_t count,
                          Output& output) {
  // Those of one process, since ranks have the same.
  const std::vector<const profile::MemoryPool*> pools = view.pools();
  const auto pool = std::ranges::find_if(pools, [&](const auto* one) {
    return one->name == view.pool_name() && !one->owned.empty();
  });
  if (pool == pools.end()) return;
  const profile::StackTree& stacks = view.profile().stacks;
  const char* title = "modules";
  for (const analysis::OwningModule& module :
       analysis::largest_parts(stacks, **pool, count)) {
    const profile::Frame& frame = stacks.top(module.stack);
    output.print("    {:<10}{:>10}  {}{}({})\n", std::exchange(title, ""),
                 bytes_text(module.bytes.total()), printable(frame.name),
                 frame.name.empty() ? "" : " ",
                 printable(frame.qualified_name));
  }
}

}  // namespace gpuprof::report
