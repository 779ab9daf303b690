// Whether something grows steadily, judged by the quarters of its time.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "lib/analysis/query/model.h"

namespace gpuprof::analysis {

inline constexpr std::size_t kMinLeakedBlocks = 6;

struct Stretch {
  Nanos start = 0;
  Nanos end = 0;

  Nanos length() const { return end - start; }
  bool holds(Nanos time) const { return time >= start && time <= end; }
  std::size_t quarter_of(Nanos time) const;  // From 0 to 3.
  // In how many of its quarters some of these times lie.
  int quarters_with(std::span<const Nanos> times) const;
};

struct BlockGrowth {
  Stretch stretch;
  std::uint64_t bytes = 0;
  std::uint64_t late_bytes = 0;  // Of the last quarter.
  std::vector<Survivor> blocks = {};
};

// A leak leaves blocks behind at an even pace, from its start to `end`. A
// warm-up leaves only early ones, and a cache that fills leaves ever fewer.
std::optional<BlockGrowth> steady_growth(std::vector<Survivor> blocks,
                                         Nanos end);

// A block that is copied to be enlarged grows ever more slowly, but by the same
// amount each time. `steps` are those amounts, in order.
std::optional<BlockGrowth> steady_enlargement(std::vector<Survivor> steps,
                                              Nanos end);

// Whether the process, in its resident or its mapped size, steadily grew by a
// good part of `growth`, beyond what the `others` explain.
bool process_grew(std::span<const ProcessSize> sizes, const BlockGrowth& growth,
                  std::span<const BlockGrowth> others);

// Whether most of what the process had at `time` came during the window, so
// that its frees would have been seen.
bool was_watched_from_start(std::span<const ProcessSize> sizes, Nanos time);

}  // namespace gpuprof::analysis
