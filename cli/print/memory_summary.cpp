#include "cli/print/memory_summary.h"

#include <algorithm>
#include <array>
#include <span>

#include "cli/analysis/findings.h"
#include "cli/print/words.h"
#include "lib/base/text.h"
#include "lib/capture/pools.h"

namespace gpuprof::cli {
namespace {

using analysis::MemoryLevel;

constexpr std::size_t kPoolsListed = 8;
constexpr std::size_t kWidth = 100;
constexpr std::size_t kKindWidth = 7;
constexpr std::size_t kChartWidth = 60;

template <typename Value>
std::string chart(const std::vector<MemoryLevel>& levels, Nanos duration,
                  std::uint64_t top, Value value_of) {
  constexpr std::array kBars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  std::string bars;
  auto level = levels.begin();
  for (std::size_t column = 1; column <= kChartWidth; ++column) {
    const Nanos end =
        duration / Nanos{kChartWidth} * static_cast<Nanos>(column);
    std::optional<std::uint64_t> highest;
    for (;
         level != levels.end() && (level->time < end || column == kChartWidth);
         ++level) {
      highest = std::max(highest.value_or(0), value_of(*level));
    }
    // Between allocations, nothing is drawn rather than something guessed.
    bars += highest ? kBars[*highest / (top / kBars.size() + 1)] : " ";
  }
  return bars;
}

void print_charts(const analysis::MemoryPool& pool, Nanos duration,
                  Output& output) {
  const auto allocated = [](const MemoryLevel& level) {
    return level.allocated;
  };
  const auto reserved = [](const MemoryLevel& level) {
    return level.reserved.value_or(0);
  };
  std::uint64_t top = 0;
  for (const MemoryLevel& level : pool.timeline) {
    top = std::max({top, allocated(level), reserved(level)});
  }
  if (top == 0) return;
  output.print("    allocated |{}|\n",
               chart(pool.timeline, duration, top, allocated));
  if (pool.end.reserved) {
    output.print("    reserved  |{}|\n",
                 chart(pool.timeline, duration, top, reserved));
  }
}

}  // namespace

void print_findings(const analysis::View& view, Output& output) {
  const std::vector<analysis::Finding> findings = memory_findings(view);
  if (!findings.empty()) output.write("\n");
  for (const analysis::Finding& finding : findings) {
    const std::string text =
        printable((view.profile().processes.size() > 1
                       ? short_name(*finding.process) + ": "
                       : "") +
                  finding.text);
    std::string line = fmt::format("{:<{}}", finding.kind, kKindWidth - 1);
    for (const std::string_view word : split(text, " ")) {
      if (line.size() + word.size() >= kWidth && line.size() > kKindWidth) {
        output.print("{}\n",
                     std::exchange(line, std::string(kKindWidth - 1, ' ')));
      }
      line += fmt::format(" {}", word);
    }
    output.print("{}\n", line);
  }
}

void print_pools(const analysis::View& view, Output& output) {
  const std::vector<const analysis::MemoryPool*> pools = view.pools();
  for (const analysis::MemoryPool* pool :
       std::span(pools).first(std::min(pools.size(), kPoolsListed))) {
    output.print("{}, {}: {}",
                 short_name(view.profile().processes[pool->process]),
                 printable(place_of(*pool)), bytes_text(pool->end.allocated));
    if (!pool->is_snapshot) {
      output.print(" at the end, {} at the peak",
                   bytes_text(pool->peak.allocated));
    }
    if (pool->end.reserved) {
      output.print("; {} reserved\n", bytes_text(*pool->end.reserved));
    } else {
      output.write(", of what was allocated in the window\n");
    }
    if (pool->name == view.pool_name()) {
      print_charts(*pool, view.profile().duration, output);
    }
  }
  if (pools.size() > kPoolsListed) {
    output.print("and {}; see `gpuprof report --json`.\n",
                 counted(pools.size() - kPoolsListed, "more pool"));
  }
}

}  // namespace gpuprof::cli
