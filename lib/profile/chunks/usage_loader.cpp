#include "lib/profile/chunks/usage_loader.h"

#include <algorithm>
#include <array>
#include <utility>

#include "lib/profile/time_limits.h"

namespace gpuprof::profile {
namespace {

// A longer series keeps no more than this many readings.
constexpr std::size_t kMaxReadings = 2048;
constexpr std::size_t kMaxCpus = 4096;
constexpr double kMinQuota = 0.001;
// Small enough for sums over any number of processes that a host can have.
constexpr std::uint64_t kMaxUsageBytes = std::uint64_t{1} << 46;
// The first count comes a moment before the first sample.
constexpr Nanos kCountSlack = 50 * kMillisecond;

constexpr std::array kSums = {&UsageReading::cpu, &UsageReading::queued,
                              &UsageReading::throttled, &UsageReading::idle,
                              &UsageReading::idle_elsewhere};

std::uint64_t bounded_bytes(std::uint64_t bytes) {
  return std::min(bytes, kMaxUsageBytes);
}

// Keeps the first and the last, and the rest about evenly spaced.
template <typename Reading>
void append_thinning(const Reading& reading, std::vector<Reading>& series) {
  series.push_back(reading);
  if (series.size() <= kMaxReadings) return;
  const Nanos step =
      (reading.time - series.front().time) / Nanos{kMaxReadings / 2} + 1;
  std::vector<Reading> kept = {series.front()};
  for (const Reading& one : series) {
    if (one.time - kept.back().time >= step) kept.push_back(one);
  }
  if (kept.back().time != reading.time) kept.push_back(reading);
  series = std::move(kept);
}

UsageReading to_reading(const v1::Usage& record, Nanos time,
                        const UsageReading& before) {
  UsageReading reading{time,
                       bounded_bytes(record.rss_bytes()),
                       bounded_bytes(record.anonymous_bytes()),
                       bounded(record.cpu_ns()),
                       bounded(record.queued_ns()),
                       bounded(record.throttled_ns()),
                       bounded(record.idle_ns()),
                       bounded(record.idle_elsewhere_ns())};
  for (const auto sum : kSums) {
    reading.*sum = std::max(reading.*sum, before.*sum);
  }
  return reading;
}

void set_state(const v1::Usage& record, const Producer& producer,
               Usage& usage) {
  usage.knows_queued = record.has_queued_ns();
  usage.knows_throttled = record.has_throttled_ns();
  usage.knows_idle = record.has_idle_ns();
  usage.threads = record.threads();
  usage.host_cpus = record.host_cpus();
  usage.cpus.clear();
  const std::string& mask = record.cpus();
  for (std::size_t cpu = 0; cpu < std::min(8 * mask.size(), kMaxCpus); ++cpu) {
    if ((mask[cpu / 8] >> cpu % 8 & 1) != 0) usage.cpus.push_back(cpu);
  }
  const double quota = record.cpu_quota();
  usage.cpu_quota = quota >= kMinQuota && quota <= kMaxCpus
                        ? std::optional(quota)
                        : std::nullopt;
  usage.quota_owner = record.quota_owner();
  usage.memory_limit = record.memory_limit_bytes() > 0
                           ? std::optional(record.memory_limit_bytes())
                           : std::nullopt;
  if (record.has_forked_ns()) {
    usage.forked_at = bounded(producer.since_start(record.forked_ns()));
  }
}

UsageReading interpolated(const UsageReading& before, const UsageReading& after,
                          Nanos time) {
  const double part =
      to_seconds(time - before.time) / to_seconds(after.time - before.time);
  // Memory moves in jumps, so it is taken from the nearer.
  UsageReading reading = part < 0.5 ? before : after;
  reading.time = time;
  for (const auto sum : kSums) {
    const auto increase = static_cast<double>(after.*sum - before.*sum);
    reading.*sum = before.*sum + static_cast<Nanos>(part * increase);
  }
  return reading;
}

std::vector<UsageReading> readings_within(const std::vector<UsageReading>& all,
                                          Nanos from, Nanos to) {
  std::vector<UsageReading> kept;
  const UsageReading* before = nullptr;
  for (const UsageReading& reading : all) {
    for (const Nanos edge : {from, to}) {
      if (before != nullptr && before->time < edge && edge < reading.time) {
        kept.push_back(interpolated(*before, reading, edge));
      }
    }
    if (reading.time >= from && reading.time <= to) kept.push_back(reading);
    before = &reading;
  }
  const UsageReading first = kept.empty() ? UsageReading() : kept.front();
  for (UsageReading& reading : kept) {
    for (const auto sum : kSums) reading.*sum -= first.*sum;
  }
  return kept;
}

}  // namespace

void UsageLoader::add(const v1::Chunk& chunk, const Producer& producer) {
  for (const v1::Usage& record : chunk.usage()) {
    const auto process = producer.known_process(record.process());
    if (!process) continue;
    Usage& usage = usage_[*process];
    std::vector<UsageReading>& readings = usage.readings;
    const Nanos time = bounded(producer.since_start(record.time_ns()));
    const UsageReading last =
        readings.empty() ? UsageReading() : readings.back();
    // In a damaged file, or one that is named twice, time may go backwards.
    if (!readings.empty() && (time <= last.time || last.time >= range_.to)) {
      continue;
    }
    if (time <= range_.from) readings.clear();
    append_thinning(to_reading(record, time, last), readings);
    set_state(record, producer, usage);
  }
  for (const v1::PageCount& record : chunk.page_counts()) {
    const auto process = producer.known_process(record.process());
    const Nanos time = bounded(producer.since_start(record.time_ns()));
    if (!process || time + kCountSlack < range_.from || time > range_.to) {
      continue;
    }
    if (record.page_bytes() != 0) {
      usage_[*process].page_bytes = std::min(record.page_bytes(), 64U << 10);
    }
    std::vector<PageCount>& counts = usage_[*process].page_counts;
    const PageCount count{
        std::max(time, range_.from), bounded_bytes(record.rss_bytes()),
        bounded_bytes(record.private_bytes()), bounded_bytes(record.faults())};
    if (counts.empty() || count.time > counts.back().time) {
      append_thinning(count, counts);
    }
  }
}

// A capture that was cut to its steps still has the readings around them.
void UsageLoader::finish(Profile& profile) const {
  for (const auto& [index, gathered] : usage_) {
    Process& process = profile.processes[index];
    const Nanos to =
        std::min(range_.to, profile.captures[process.capture].duration);
    if (to <= range_.from) continue;
    process.usage = gathered;
    process.usage.readings =
        readings_within(gathered.readings, range_.from, to);
    std::erase_if(process.usage.page_counts,
                  [to](const PageCount& count) { return count.time > to; });
  }
}

}  // namespace gpuprof::profile
