#include "daemon/incidents/triggers/memory_trigger.h"

#include <algorithm>

namespace gpuprof::incidents {
namespace {

constexpr std::size_t kLevelsOfScale = 12;
constexpr std::size_t kFewestLevels = 8;
// A trend is trusted to go on for this many times as long as it has lasted.
constexpr int kReach = 6;
// Loading data looks like a leak. So a job that makes no steps must also have
// no more than this part left.
constexpr double kLeastFreeAtStartUp = 0.3;
// PyTorch's allocator takes more and more during a job's first minute.
constexpr std::size_t kFirstScaleOfGpu = 2;
// The job's own growth must be one part in this many of all. Other ranks have
// the rest.
constexpr int kLeastOwnPart = 10;
constexpr Nanos kQuietUntilEnd = 60 * kSecond;

}  // namespace

void Trend::add(Nanos time, std::uint64_t bytes) {
  const analysis::Level level{time, static_cast<std::int64_t>(bytes)};
  Nanos interval = kSecond;
  for (std::vector<analysis::Level>& levels : lowest_) {
    if (levels.empty() || levels.back().time / interval != time / interval) {
      if (levels.size() == kLevelsOfScale) levels.erase(levels.begin());
      levels.push_back(level);
    } else if (level.bytes <= levels.back().bytes) {
      levels.back() = level;
    }
    interval *= 4;
  }
}

std::optional<analysis::Growth> Trend::growth(std::size_t scale) const {
  const std::vector<analysis::Level>& levels = lowest_[scale];
  return levels.size() < kFewestLevels ? std::nullopt
                                       : analysis::steady_growth(levels);
}

void MemoryTrigger::add_process(int pid, Nanos time, std::uint64_t bytes) {
  processes_[pid].add(time, bytes);
}

void MemoryTrigger::add_limit(const Reading& reading) {
  Limit& limit = limits_[{reading.limit, reading.name}];
  if (limit.last.limit_bytes != reading.limit_bytes) limit.used = {};
  limit.last = reading;
  limit.used.add(
      reading.time,
      reading.limit_bytes - std::min(reading.limit_bytes, reading.free_bytes));
}

std::optional<v1::Alarm> MemoryTrigger::alarm_at(const Limit& limit,
                                                 std::size_t scale,
                                                 Nanos training_since) const {
  const Reading& last = limit.last;
  const auto growth = limit.used.growth(scale);
  if (!growth) return std::nullopt;
  const auto free_bytes = static_cast<double>(last.free_bytes);
  const double reach = free_bytes / static_cast<double>(growth->bytes);
  const Nanos begin = last.time - growth->duration;
  if (reach > kReach ||
      (training_since > begin &&
       free_bytes >
           kLeastFreeAtStartUp * static_cast<double>(last.limit_bytes))) {
    return std::nullopt;
  }
  v1::Alarm alarm = alarm_of(v1::Alarm::MEMORY, begin, last.time, true);
  alarm.set_limit(last.limit);
  alarm.set_noticed_ns(last.time);
  alarm.set_limit_bytes(last.limit_bytes);
  alarm.set_free_bytes(last.free_bytes);
  alarm.set_left_ns(
      static_cast<Nanos>(reach * static_cast<double>(growth->duration)));
  if (last.limit == v1::Alarm::GPU) {
    alarm.set_pid(last.pid);
    alarm.set_bytes_per_second(growth->bytes_per_second());
    return scale < kFirstScaleOfGpu ? std::nullopt : std::optional(alarm);
  }
  std::uint64_t own = 0;
  for (const auto& [pid, trend] : processes_) {
    const auto of_process = trend.growth(scale);
    const std::uint64_t rate = of_process ? of_process->bytes_per_second() : 0;
    own += rate;
    if (rate <= alarm.bytes_per_second()) continue;
    alarm.set_pid(pid);
    alarm.set_bytes_per_second(rate);
  }
  return own * kLeastOwnPart <= growth->bytes_per_second()
             ? std::nullopt
             : std::optional(alarm);
}

void MemoryTrigger::check(Nanos time, Nanos training_since, Alarms& alarms) {
  constexpr Nanos kOldestReading = 10 * kSecond;
  std::optional<v1::Alarm> nearest;
  for (const auto& [key, limit] : limits_) {
    if (time - limit.last.time > kOldestReading) continue;
    for (std::size_t scale = 0; scale < Trend::kScales; ++scale) {
      auto found = alarm_at(limit, scale, training_since);
      if (found && (!nearest || found->left_ns() < nearest->left_ns())) {
        nearest = std::move(found);
      }
    }
  }
  if (!alarm_) alarm_ = nearest;
  if (!alarm_) return;
  if (nearest) alarm_->set_end_ns(time);
  alarm_->set_is_open(time - alarm_->end_ns() < kQuietUntilEnd);
  alarms.push_back(*alarm_);
  if (!alarm_->is_open()) alarm_.reset();
}

}  // namespace gpuprof::incidents
