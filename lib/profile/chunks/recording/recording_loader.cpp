#include "lib/profile/chunks/recording/recording_loader.h"

#include <algorithm>

#include "lib/profile/time_limits.h"

namespace gpuprof::profile {
namespace {

// Each costs the analysis a pass over some of the samples.
constexpr std::size_t kMaxAlarms = 256;

// After an exec, the later program.
std::optional<std::size_t> process_with(int pid, std::size_t capture,
                                        const Profile& profile) {
  for (std::size_t i = profile.processes.size(); i-- > 0;) {
    const Process& process = profile.processes[i];
    if (process.pid == pid && process.capture == capture) return i;
  }
  return std::nullopt;
}

Alarm to_alarm(const v1::Alarm& record, std::size_t process,
               const Producer& producer, Nanos duration) {
  const auto time = [&](Nanos own) {
    return std::clamp<Nanos>(producer.since_start(own), 0, duration);
  };
  return {.trigger = to_trigger(record.trigger()),
          .incident = record.incident(),
          .process = process,
          .begin = time(record.begin_ns()),
          .end = std::max(time(record.begin_ns()), time(record.end_ns())),
          .duration = bounded(static_cast<std::uint64_t>(record.end_ns()) -
                              record.begin_ns()),
          .is_open = record.is_open(),
          .tid = record.tid(),
          .trains = record.trains(),
          .usual_step = std::max<Nanos>(0, bounded(record.usual_step_ns())),
          .step = bounded(record.step_ns()),
          .limit = record.limit() == v1::Alarm::GPU    ? MemoryLimit::kGpu
                   : record.limit() == v1::Alarm::HOST ? MemoryLimit::kHost
                                                       : MemoryLimit::kCgroup,
          .noticed = time(record.noticed_ns()),
          .limit_bytes = record.limit_bytes(),
          .free_bytes = record.free_bytes(),
          .bytes_per_second = record.bytes_per_second(),
          .left = bounded(record.left_ns())};
}

}  // namespace

void add_recording(const v1::Chunk& chunk, TimeRange range,
                   const Producer& producer, Profile& profile) {
  Recording& recording = profile.recording;
  const auto is_in_range = [range](Nanos time) {
    return time >= range.from && time <= range.to;
  };
  for (const v1::StepCount& record : chunk.step_counts()) {
    const auto process = producer.known_process(record.process());
    const Nanos time = bounded(producer.since_start(record.time_ns()));
    if (!process || !is_in_range(time)) continue;
    std::vector<StepCount>& counts = recording.step_counts[*process];
    if (counts.empty() || time > counts.back().time) {
      counts.push_back({time, record.steps()});
    }
  }
  for (const v1::Exit& record : chunk.exits()) {
    const auto process = producer.known_process(record.process());
    const Nanos time = bounded(producer.since_start(record.time_ns()));
    if (!process) continue;
    if (!is_in_range(time)) {
      std::erase_if(profile.crashes, [&](const Crash& crash) {
        return crash.process == *process;
      });
      continue;
    }
    recording.exits[*process] = {
        time,
        record.has_status() ? std::optional(record.status()) : std::nullopt,
        record.signal(), record.out_of_memory()};
  }
  for (const v1::Alarm& record : chunk.alarms()) {
    if (recording.alarms.size() == kMaxAlarms) break;
    const auto process =
        process_with(record.pid(), producer.capture(), profile);
    if (!process) continue;
    Alarm alarm = to_alarm(record, *process, producer,
                           profile.captures[producer.capture()].duration);
    if (alarm.end >= range.from && alarm.begin <= range.to) {
      recording.alarms.push_back(std::move(alarm));
    }
  }
}

}  // namespace gpuprof::profile
