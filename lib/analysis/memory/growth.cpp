#include "lib/analysis/memory/growth.h"

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <utility>

namespace gpuprof::analysis {
namespace {

constexpr std::size_t kQuarters = 4;

// `blocks` is in order of birth.
std::optional<BlockGrowth> even_growth(std::span<const Survivor> blocks,
                                       Nanos end) {
  const Stretch stretch{blocks.front().born, end};
  std::array<std::uint64_t, kQuarters> bytes{};
  std::size_t early_blocks = 0;
  for (const Survivor& block : blocks) {
    const std::size_t quarter = stretch.quarter_of(block.born);
    bytes[quarter] += block.size;
    early_blocks += quarter < kQuarters - 1 ? 1 : 0;
  }
  // The last quarter also has the temporaries of the step in progress.
  const std::uint64_t most = std::max({bytes[0], bytes[1], bytes[2]});
  if (bytes[3] > 2 * most) bytes[3] = most;

  const bool slows_down =
      std::ranges::is_sorted(bytes, std::greater()) && 2 * bytes[3] < bytes[0];
  if (3 * early_blocks < 2 * kMinLeakedBlocks || slows_down ||
      3 * std::ranges::min(bytes) < most) {
    return std::nullopt;
  }
  return BlockGrowth{stretch,
                     bytes[0] + bytes[1] + bytes[2] + bytes[3],
                     bytes[3],
                     {blocks.begin(), blocks.end()}};
}

// Of equal parts of the stretch, since temporaries come and go. Empty if a part
// has no reading.
template <std::size_t kParts>
std::optional<std::array<std::uint64_t, kParts>> lowest_points(
    std::span<const ProcessSize> sizes, std::uint64_t ProcessSize::*field,
    const Stretch& stretch) {
  constexpr std::uint64_t kNone = std::numeric_limits<std::uint64_t>::max();
  std::array<std::uint64_t, kParts> lowest{};
  lowest.fill(kNone);
  for (const ProcessSize& size : sizes) {
    if (!stretch.holds(size.time)) continue;
    std::uint64_t& low = lowest[(size.time - stretch.start) /
                                (stretch.length() / Nanos{kParts} + 1)];
    low = std::min(low, size.*field);
  }
  if (std::ranges::max(lowest) == kNone) return std::nullopt;
  return lowest;
}

}  // namespace

std::size_t Stretch::quarter_of(Nanos time) const {
  return std::clamp<Nanos>((time - start) / (length() / Nanos{kQuarters} + 1),
                           0, kQuarters - 1);
}

int Stretch::quarters_with(std::span<const Nanos> times) const {
  std::array<bool, kQuarters> found{};
  for (const Nanos time : times) {
    if (holds(time)) found[quarter_of(time)] = true;
  }
  return static_cast<int>(std::ranges::count(found, true));
}

std::optional<BlockGrowth> steady_growth(std::vector<Survivor> blocks,
                                         Nanos end) {
  std::ranges::sort(blocks, {}, &Survivor::born);
  std::span<const Survivor> rest = blocks;
  while (rest.size() >= kMinLeakedBlocks && rest.front().born < end) {
    if (auto growth = even_growth(rest, end)) return growth;
    // What comes before a long pause is start-up, such as a workspace.
    const Nanos long_pause = (end - rest.front().born) / Nanos{kQuarters};
    const auto pause = std::ranges::adjacent_find(
        rest, [long_pause](const Survivor& one, const Survivor& next) {
          return next.born - one.born > long_pause;
        });
    if (pause == rest.end()) break;
    rest = {pause + 1, rest.end()};
  }
  return std::nullopt;
}

std::optional<BlockGrowth> steady_enlargement(std::vector<Survivor> steps,
                                              Nanos end) {
  if (steps.size() < kMinLeakedBlocks || steps.front().born >= end) {
    return std::nullopt;
  }
  BlockGrowth growth{{steps.front().born, end}};
  std::array<std::size_t, kQuarters> counts{};
  for (const Survivor& step : steps) {
    const std::size_t quarter = growth.stretch.quarter_of(step.born);
    ++counts[quarter];
    growth.bytes += step.size;
    if (quarter == kQuarters - 1) growth.late_bytes += step.size;
  }
  // Blocks of random sizes set records too, but ever fewer and by ever less.
  if (8 * std::ranges::min(counts) < std::ranges::max(counts) ||
      growth.late_bytes / counts.back() < growth.bytes / steps.size() / 2) {
    return std::nullopt;
  }
  growth.blocks = std::move(steps);
  return growth;
}

bool process_grew(std::span<const ProcessSize> sizes, const BlockGrowth& growth,
                  std::span<const BlockGrowth> others) {
  // A heap grows by itself as it fragments, but in jumps of megabytes. So the
  // process must follow a small leak at about the leak's own pace.
  constexpr std::uint64_t kMoreThanDrift = 32 << 20;
  constexpr int kMinRisingEighths = 5;

  const Stretch& stretch = growth.stretch;
  std::uint64_t expected = growth.bytes / 2;
  for (const BlockGrowth& other : others) {
    const Nanos shared = std::min(stretch.length(), other.stretch.length());
    expected += static_cast<std::uint64_t>(static_cast<double>(other.bytes) *
                                           to_seconds(shared) /
                                           to_seconds(other.stretch.length()));
  }
  const auto grew = [&](std::uint64_t ProcessSize::*field) {
    const auto quarters = lowest_points<kQuarters>(sizes, field, stretch);
    const auto eighths = lowest_points<2 * kQuarters>(sizes, field, stretch);
    if (!quarters || !eighths) return false;
    int rising = 0;
    for (std::size_t i = 1; i < eighths->size(); ++i) {
      const std::uint64_t rise =
          (*eighths)[i] - std::min((*eighths)[i], (*eighths)[i - 1]);
      rising += rise >= expected / 8 && rise <= expected ? 1 : 0;
    }
    const auto [first, second, third, last] = *quarters;
    return last >= first + expected / 4 * 3 && third >= first + expected / 4 &&
           last >= second + expected / 4 &&
           (growth.bytes >= kMoreThanDrift || rising >= kMinRisingEighths);
  };
  return grew(&ProcessSize::resident) || grew(&ProcessSize::mapped);
}

bool was_watched_from_start(std::span<const ProcessSize> sizes, Nanos time) {
  const auto then = std::ranges::find_if(
      sizes, [time](const ProcessSize& size) { return size.time >= time; });
  return then != sizes.end() && then->resident / 4 >= sizes.front().resident;
}

}  // namespace gpuprof::analysis
