#include "lib/report/json/json_usage.h"

#include <algorithm>
#include <vector>

#include "lib/analysis/usage/growth.h"

namespace gpuprof::report {
namespace {

constexpr std::size_t kMaxSeriesPoints = 32;

Json whole_microseconds(std::optional<Nanos> time) {
  return time ? Json(*time / kMicrosecond) : Json();
}

// Evenly spaced, with the first and the last.
template <typename Reading, typename Convert>
Json series_of(const std::vector<Reading>& readings, Convert convert) {
  Json series = Json::array();
  const std::size_t count = std::min(readings.size(), kMaxSeriesPoints);
  for (std::size_t i = 0; i < count; ++i) {
    series.push_back(convert(
        readings[i == 0 ? 0 : i * (readings.size() - 1) / (count - 1)]));
  }
  return series;
}

Json rate_of(const std::optional<analysis::Growth>& growth) {
  return growth ? Json(growth->bytes_per_second()) : Json();
}

}  // namespace

Json usage_of(const profile::Profile& profile,
              const profile::Process& process) {
  const profile::Usage& usage = process.usage;
  const bool is_read = !usage.readings.empty();
  const auto of_reading = [&usage](const profile::UsageReading& reading) {
    return Json{
        {"time_us", reading.time / kMicrosecond},
        {"rss_bytes", reading.rss_bytes},
        {"cpu_us", reading.cpu / kMicrosecond},
        {"queued_us",
         usage.knows_queued ? Json(reading.queued / kMicrosecond) : Json()}};
  };
  const auto of_count = [](const profile::PageCount& count) {
    return Json{{"time_us", count.time / kMicrosecond},
                {"rss_bytes", count.rss_bytes},
                {"private_bytes", count.private_bytes}};
  };
  return {
      {"rss_bytes", is_read ? Json(usage.readings.back().rss_bytes) : Json()},
      {"private_bytes", usage.page_counts.empty()
                            ? Json()
                            : Json(usage.page_counts.back().private_bytes)},
      {"cpu_us", whole_microseconds(usage.cpu())},
      {"queued_us", whole_microseconds(usage.queued())},
      {"throttled_us", whole_microseconds(usage.throttled())},
      {"threads", is_read ? Json(usage.threads) : Json()},
      {"cpus", usage.cpus.empty() ? Json() : Json(usage.cpus.size())},
      {"cpu_quota", to_json(usage.cpu_quota)},
      {"memory_limit_bytes", to_json(usage.memory_limit)},
      {"growth_bytes_per_second", rate_of(analysis::resident_growth(usage))},
      {"copied_bytes_per_second",
       rate_of(analysis::copied_growth(profile, process))},
      {"usage", series_of(usage.readings, of_reading)},
      {"page_counts", series_of(usage.page_counts, of_count)}};
}

}  // namespace gpuprof::report
