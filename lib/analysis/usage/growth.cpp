#include "lib/analysis/usage/growth.h"

#include <algorithm>
#include <span>
#include <vector>

namespace gpuprof::analysis {
namespace {

constexpr std::int64_t kMinGrowth = 16 << 20;
constexpr Nanos kMinGrowthTime = 1500 * kMillisecond;
// Any Python process copies some pages as it begins, whatever its data.
constexpr Nanos kForkSettling = kSecond;
// A large process is counted too seldom to show that it copies steadily. Then
// it must have copied more, and be further from its start.
constexpr std::int64_t kMinCopiedAtOnce = 64 << 20;
constexpr Nanos kLongForkSettling = 3 * kSecond;

// How much a fork has copied since its first count at that age or later.
std::vector<Level> copied_levels(const Usage& usage, Nanos age) {
  if (!usage.forked_at) return {};
  const std::span<const PageCount> counts(
      std::ranges::lower_bound(usage.page_counts, *usage.forked_at + age, {},
                               &PageCount::time),
      usage.page_counts.end());
  std::vector<Level> levels;
  levels.reserve(counts.size());
  for (const PageCount& count : counts) {
    const auto since_first = [&](std::uint64_t PageCount::*field) {
      return static_cast<std::int64_t>(count.*field - counts.front().*field);
    };
    const std::int64_t copied =
        since_first(&PageCount::private_bytes) -
        std::max<std::int64_t>(0, since_first(&PageCount::rss_bytes));
    // A page also becomes its own when the parent writes to it, but then the
    // fault is the parent's. One fault copies one page, even of a huge one.
    const std::int64_t faulted =
        since_first(&PageCount::faults) * usage.page_bytes;
    levels.push_back({count.time, std::min(copied, faulted)});
  }
  return levels;
}

// While another fork has the same pages, no write or exit of a third process
// can make them this one's own.
bool has_sibling_until(const Profile& profile, const Process& process,
                       Nanos time) {
  return std::ranges::any_of(profile.processes, [&](const Process& other) {
    const Usage& usage = other.usage;
    return &other != &process && other.capture == process.capture &&
           other.parent_pid == process.parent_pid && usage.forked_at &&
           *usage.forked_at <
               process.usage.forked_at.value_or(0) + kForkSettling &&
           !usage.readings.empty() && usage.readings.back().time >= time;
  });
}

}  // namespace

std::optional<Growth> steady_growth(std::span<const Level> levels) {
  const std::size_t parts = std::min<std::size_t>(levels.size(), 4);
  if (parts < 3 || levels.back().time - levels.front().time < kMinGrowthTime) {
    return std::nullopt;
  }
  std::vector<Level> lowest(parts);
  for (std::size_t part = 0; part < parts; ++part) {
    const std::size_t from = levels.size() * part / parts;
    const std::size_t to = levels.size() * (part + 1) / parts;
    lowest[part] =
        std::ranges::min(levels.subspan(from, to - from), {}, &Level::bytes);
  }
  const std::int64_t rise = lowest.back().bytes - lowest.front().bytes;
  if (rise < kMinGrowth) return std::nullopt;
  for (std::size_t part = 1; part < parts; ++part) {
    if (lowest[part].bytes - lowest[part - 1].bytes < rise / 12) {
      return std::nullopt;
    }
  }
  return Growth{static_cast<std::uint64_t>(rise),
                lowest.back().time - lowest.front().time};
}

std::optional<Growth> resident_growth(const Usage& usage) {
  std::vector<Level> levels;
  levels.reserve(usage.readings.size());
  for (const UsageReading& reading : usage.readings) {
    levels.push_back(
        {reading.time, static_cast<std::int64_t>(reading.anonymous_bytes)});
  }
  return steady_growth(levels);
}

std::optional<Growth> copied_growth(const Profile& profile,
                                    const Process& process) {
  const auto growth_in = [](const std::vector<Level>& levels) {
    return Growth{static_cast<std::uint64_t>(levels.back().bytes),
                  levels.back().time - levels.front().time};
  };
  std::vector<Level> levels = copied_levels(process.usage, kForkSettling);
  if (steady_growth(levels) && levels.back().bytes >= kMinGrowth) {
    return growth_in(levels);
  }
  levels = copied_levels(process.usage, kLongForkSettling);
  if (!levels.empty() && levels.back().bytes >= kMinCopiedAtOnce &&
      has_sibling_until(profile, process, levels.back().time)) {
    return growth_in(levels);
  }
  return std::nullopt;
}

bool has_enough_page_counts(const Usage& usage) {
  return copied_levels(usage, kForkSettling).size() >= 3;
}

}  // namespace gpuprof::analysis
