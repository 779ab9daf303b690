#include "cli/commands/flags/values.h"

#include <fmt/core.h>

#include <array>
#include <cmath>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/capture/pools.h"

namespace gpuprof::cli {
namespace {

Error bad_value(std::string_view option, std::string_view text,
                std::string fix) {
  return {ErrorCode::kUsage, fmt::format("{} cannot be '{}'", option, text),
          std::move(fix)};
}

// The number that `text` starts with, and the rest in lower case.
std::pair<double, std::string> split_number(std::string_view text) {
  double value = std::nan("");
  const char* end = text.data() + text.size();
  std::string rest(std::from_chars(text.data(), end, value).ptr, end);
  std::erase(rest, ' ');
  for (char& c : rest) {
    c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  return {value, rest};
}

template <typename T>
T choose(std::string_view option, std::string_view text,
         std::initializer_list<std::pair<std::string_view, T>> choices) {
  std::string names;
  for (const auto& [name, value] : choices) {
    if (name == text) return value;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", name);
  }
  throw bad_value(option, text, "choose from " + names);
}

std::vector<int> parse_ids(std::string_view option, std::string_view text,
                           bool ranges) {
  constexpr int kMaxRange = 1 << 20;
  std::vector<int> ids;
  // White space too, so that --pid "$(pgrep python)" works.
  for (const std::string_view item : split(text, ", \t\r\n")) {
    const std::size_t dash = ranges ? item.find('-') : item.npos;
    const auto first = parse_integer<int>(item.substr(0, dash));
    const auto last =
        dash == item.npos ? first : parse_integer<int>(item.substr(dash + 1));
    if (!first || !last || *first < (ranges ? 0 : 1) || *last < *first ||
        *last - *first > kMaxRange) {
      ids.clear();
      break;
    }
    for (int step = 0; step <= *last - *first; ++step) {
      ids.push_back(*first + step);
    }
  }
  if (ids.empty()) {
    throw bad_value(option, text,
                    ranges ? "give numbers or ranges, such as 0,4-7"
                           : "give process ids, such as 4242,4243");
  }
  return ids;
}

}  // namespace

Nanos parse_duration(std::string_view option, std::string_view text) {
  constexpr auto kUnits =
      std::to_array<std::pair<std::string_view, double>>({{"", 1},
                                                          {"s", 1},
                                                          {"ms", 1e-3},
                                                          {"us", 1e-6},
                                                          {"m", 60},
                                                          {"min", 60},
                                                          {"h", 3600},
                                                          {"d", 24 * 3600}});
  const auto [value, unit] = split_number(text);
  for (const auto& [name, seconds] : kUnits) {
    if (name == unit && control::kDurations.holds(value * seconds)) {
      return std::llround(value * seconds * kSecond);
    }
  }
  throw bad_value(
      option, text,
      "give a time of up to a year, such as 5, 1.5s, 200ms, 2m or 1h");
}

double parse_number(std::string_view option, std::string_view text,
                    std::string_view unit, control::Limits limits) {
  const auto [value, rest] = split_number(text);
  if ((rest.empty() || rest == unit) && limits.holds(value)) return value;
  throw bad_value(
      option, text,
      fmt::format("give a number from {} to {}", limits.least, limits.most));
}

Nanos parse_time(std::string_view option, std::string_view text) {
  constexpr double kMinMilliseconds = 1e11;  // As seconds, the year 5138.
  constexpr double kLatestSeconds = 4e9;
  if (text.starts_with('+')) {
    return now(CLOCK_REALTIME) + parse_duration(option, text.substr(1));
  }
  if (const auto [value, rest] = split_number(text); rest.empty()) {
    const double seconds = value >= kMinMilliseconds ? value / 1e3 : value;
    if (seconds >= 0 && seconds < kLatestSeconds) {
      return static_cast<Nanos>(seconds * kSecond);
    }
  }
  const std::string terminated(text);
  for (const char* format : {"%FT%T", "%F %T", "%FT%R", "%F %R", "%T", "%R"}) {
    const std::time_t today = std::time(nullptr);
    std::tm parts{};
    (text.ends_with('Z') ? ::gmtime_r : ::localtime_r)(&today, &parts);
    parts.tm_sec = 0;
    parts.tm_isdst = -1;
    const char* rest = ::strptime(terminated.c_str(), format, &parts);
    if (rest == nullptr) continue;
    const bool has_zone = *rest != 0;
    if (has_zone &&
        ((rest = ::strptime(rest, "%z", &parts)) == nullptr || *rest != 0)) {
      continue;
    }
    const long east = parts.tm_gmtoff;
    const std::time_t seconds =
        has_zone ? ::timegm(&parts) - east : std::mktime(&parts);
    if (seconds >= 0 && seconds < kLatestSeconds) return seconds * kSecond;
  }
  throw bad_value(option, text,
                  "give a time such as 14:30, 2026-01-31T14:30:00Z or +30s, or "
                  "seconds since 1970");
}

std::uint32_t parse_count(std::string_view option, std::string_view text) {
  constexpr std::uint32_t kMaxCount = 1'000'000;
  const auto count = parse_integer<std::uint32_t>(text);
  if (count && *count > 0 && *count <= kMaxCount) return *count;
  throw bad_value(option, text,
                  fmt::format("give a whole number from 1 to {}", kMaxCount));
}

std::vector<int> parse_pids(std::string_view option, std::string_view text) {
  return parse_ids(option, text, /*ranges=*/false);
}

std::vector<int> parse_ranks(std::string_view option, std::string_view text) {
  return parse_ids(option, text, /*ranges=*/true);
}

analysis::Metric parse_metric(std::string_view text) {
  using analysis::Metric;
  return choose<Metric>("--metric", text,
                        {{"samples", Metric::kSamples},
                         {"wall", Metric::kWall},
                         {"cpu", Metric::kCpu},
                         {"gil", Metric::kGil},
                         {"gpu", Metric::kGpu},
                         {"api", Metric::kApi},
                         {"nvtx", Metric::kNvtx},
                         {"alloc", Metric::kAlloc},
                         {"live", Metric::kLive},
                         {"peak", Metric::kPeak}});
}

std::string parse_pool(std::string_view text) {
  using capture::kCpuPool, capture::kCudaPool, capture::kDriverPool,
      capture::kHostPool;
  return std::string(choose<std::string_view>("--pool", text,
                                              {{kCudaPool, kCudaPool},
                                               {kDriverPool, kDriverPool},
                                               {kCpuPool, kCpuPool},
                                               {kHostPool, kHostPool}}));
}

bool parse_is_by_total(std::string_view text) {
  return choose<bool>("--sort", text, {{"self", false}, {"total", true}});
}

analysis::Grouping parse_grouping(std::string_view text) {
  using analysis::Grouping;
  return choose<Grouping>("--by", text,
                          {{"function", Grouping::kFunction},
                           {"line", Grouping::kLine},
                           {"op", Grouping::kOperator},
                           {"kernel", Grouping::kKernel},
                           {"stack", Grouping::kStack},
                           {"thread", Grouping::kThread},
                           {"rank", Grouping::kRank},
                           {"process", Grouping::kProcess},
                           {"phase", Grouping::kPhase},
                           {"module", Grouping::kModule},
                           {"collective", Grouping::kCollective},
                           {"tree", Grouping::kTree}});
}

}  // namespace gpuprof::cli
