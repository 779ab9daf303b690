#include "lib/profile/chunks/event_loader.h"

#include <algorithm>

#include "lib/profile/time_limits.h"

namespace gpuprof::profile {
namespace {

std::optional<Source> source_of(int kind) {
  switch (kind) {
    case v1::EventType::KERNEL:
    case v1::EventType::COPY:
    case v1::EventType::MEMSET:
      return Source::kGpu;
    case v1::EventType::LAUNCH:
    case v1::EventType::SYNC:
    case v1::EventType::MEMORY_CALL:
      return Source::kCall;
    case v1::EventType::RANGE:
      return Source::kRange;
    default:
      return std::nullopt;
  }
}

EventType::Kind to_event_kind(int kind) {
  switch (kind) {
    case v1::EventType::KERNEL:
      return EventType::Kind::kKernel;
    case v1::EventType::COPY:
      return EventType::Kind::kCopy;
    case v1::EventType::MEMSET:
      return EventType::Kind::kMemset;
    case v1::EventType::LAUNCH:
      return EventType::Kind::kLaunch;
    case v1::EventType::SYNC:
      return EventType::Kind::kSync;
    case v1::EventType::RANGE:
      return EventType::Kind::kRange;
    default:
      return EventType::Kind::kOtherCall;
  }
}

}  // namespace

// An agent starts a little before the first sample.
bool EventLoader::is_in_range(Nanos since_start) const {
  return std::max<Nanos>(since_start, 0) >= range_.from &&
         since_start < range_.to;
}

std::uint32_t EventLoader::type_index(const v1::EventType& record,
                                      const Context& context) {
  const Source source = source_of(record.kind()).value_or(Source::kCall);
  EventType type{.source = source,
                 .kind = to_event_kind(record.kind()),
                 .frame = profile_.stacks.intern(
                     {.kind = source == Source::kGpu    ? Frame::Kind::kGpu
                              : source == Source::kCall ? Frame::Kind::kCall
                                                        : Frame::Kind::kRange,
                      .name = context.strings[record.name()]}),
                 .device = record.device(),
                 .stream = record.stream(),
                 .graph = record.graph(),
                 .grid = {record.grid().begin(), record.grid().end()},
                 .block = {record.block().begin(), record.block().end()}};
  const auto [entry, added] =
      types_.try_emplace(type, profile_.event_types.size());
  if (added) profile_.event_types.push_back(std::move(type));
  return entry->second;
}

void EventLoader::add(const v1::Events& events, std::size_t process,
                      const Context& context) {
  for (DroppedEvents* dropped :
       {&profile_.dropped, &profile_.processes[process].dropped}) {
    dropped->gpu += events.dropped_gpu();
    dropped->host += events.dropped_host();
  }
  profile_.unfinished_gpu_events += events.unfinished_gpu();

  struct Type {
    std::optional<Source> source;
    std::uint32_t index = 0;
    Work work = Work::kCompute;
    GpuWork* gpu = nullptr;
    MemoryLoader::Pool* pool = nullptr;
  };
  std::vector<Type> types;
  for (const v1::EventType& record : events.types()) {
    Type& type = types.emplace_back(Type{source_of(record.kind())});
    if (MemoryLoader::takes(record.kind())) {
      type.pool = &memory_.pool(process, context.strings[record.name()],
                                record.device());
    }
    if (type.source) type.index = type_index(record, context);
    if (type.source != Source::kGpu) continue;
    type.work = frameworks::work_of(context.strings[record.name()]);
    type.gpu = &work_[{process, record.device()}];
  }

  std::uint64_t time = -static_cast<std::uint64_t>(context.start);
  std::uint64_t id = 0;
  for (int i = 0; i < events.type_size(); ++i) {
    const Nanos start = bounded(time += events.start_delta(i));
    const Type& type = types[events.type(i)];
    id += events.id_delta(i);
    if (type.pool != nullptr) {
      const auto kind = events.types(static_cast<int>(events.type(i))).kind();
      if (kind != v1::EventType::TOTALS && is_in_range(start)) {
        ++profile_.memory_events;
      }
      memory_.add(*type.pool, {kind, start, id, events.amount(i), events.tid(i),
                               context.stacks[events.stack(i)]});
    }
    if (!type.source || !is_in_range(start)) continue;
    const Nanos duration = std::max<Nanos>(0, bounded(events.duration_ns(i)));
    const auto [entry, added] =
        cells_.try_emplace({static_cast<std::uint32_t>(process), events.tid(i),
                            context.stacks[events.stack(i)], type.index},
                           profile_.events.size());
    if (added) profile_.events.emplace_back();
    EventCell& cell = profile_.events[entry->second];
    if (keeps_timeline_) {
      profile_.timeline.events.push_back(
          {start, duration, entry->second, static_cast<std::uint32_t>(id)});
    }
    ++cell.count;
    if (type.source == Source::kRange) {
      cell.time_ns += events.amount(i);
    } else {
      cell.time_ns += duration;
      cell.bytes += events.amount(i);
    }
    if (type.gpu != nullptr) {
      type.gpu->intervals.push_back(Interval{start, duration, type.work});
    }
  }
}

void EventLoader::add(const v1::Device& device, std::size_t process) {
  Gpu& gpu = work_[{process, device.ordinal()}].gpu;
  gpu.uuid = device.uuid();
  gpu.name = device.name();
}

void EventLoader::add(const v1::DeviceReading& reading,
                      std::span<const std::size_t> processes, Nanos start) {
  if (!is_in_range(
          bounded(static_cast<std::uint64_t>(reading.time_ns()) - start))) {
    return;
  }
  Readings& all = readings_[reading.uuid()];
  all.name = reading.name();
  for (const std::size_t process : processes) {
    if (std::ranges::count(all.processes, process) == 0) {
      all.processes.push_back(process);
    }
  }
  const auto average_in = [](std::optional<double>& mean, int& count,
                             double value) {
    mean = mean.value_or(0) + (value - mean.value_or(0)) / ++count;
  };
  DeviceUse& use = all.use;
  if (reading.has_utilization_percent()) {
    average_in(use.utilization_percent, all.utilizations,
               reading.utilization_percent());
  }
  if (reading.has_power_milliwatts()) {
    average_in(use.power_watts, all.powers, reading.power_milliwatts() / 1e3);
  }
  if (reading.has_memory_used()) {
    use.peak_memory =
        std::max(use.peak_memory.value_or(0), reading.memory_used());
    use.total_memory = reading.memory_total();
  }
}

std::uint32_t EventLoader::thread_of(
    const Key& key,
    std::map<std::pair<std::size_t, int>, std::uint32_t>& known) {
  const auto tid = static_cast<int>(key.tid);
  const auto [entry, added] =
      known.try_emplace({key.process, tid}, profile_.threads.size());
  if (added) {
    // It lived between two samples, or the launch was not seen.
    const Process& process = profile_.processes[key.process];
    profile_.threads.push_back({key.process,
                                process.pid == process.namespace_pid ? tid : 0,
                                tid, "[unknown]"});
  }
  return entry->second;
}

void EventLoader::finish() {
  std::map<std::pair<std::size_t, int>, std::uint32_t> threads;
  for (std::uint32_t i = 0; i < profile_.threads.size(); ++i) {
    threads[{profile_.threads[i].process, profile_.threads[i].namespace_tid}] =
        i;
  }
  for (const auto& [key, index] : cells_) {
    EventCell& cell = profile_.events[index];
    const EventType& type = profile_.event_types[key.type];
    cell.thread = thread_of(key, threads);
    cell.type = key.type;
    cell.stack = type.source == Source::kRange
                     ? key.stack
                     : profile_.stacks.push(key.stack, type.frame);
  }
  memory_.finish();
  for (MemoryPool& pool : profile_.pools) {
    for (MemorySite& site : pool.sites) {
      // One for nobody's memory would be counted among the threads of every
      // capture.
      if (site.allocations + site.live + site.at_peak == 0) continue;
      site.thread = thread_of({static_cast<std::uint32_t>(pool.process),
                               site.thread, kEmptyStack, 0},
                              threads);
    }
  }
  finish_gpus();
}

void EventLoader::finish_gpus() {
  std::vector<Gpu>& gpus = profile_.gpus;
  for (auto& [key, work] : work_) {
    Gpu& gpu = work.gpu;
    std::tie(gpu.process, gpu.ordinal) = key;
    const auto readings = readings_.find(gpu.uuid);
    const bool has_readings = readings != readings_.end();
    if (has_readings) gpu.use = readings->second.use;
    // A process sees every GPU of its host, and mostly uses one.
    const bool in_use =
        has_readings && std::erase(readings->second.processes, gpu.process) > 0;
    gpu.time = divide_time(std::move(work.intervals));
    if (gpu.time.events > 0 || in_use) gpus.push_back(std::move(gpu));
  }
  for (const auto& [uuid, readings] : readings_) {
    for (const std::size_t process : readings.processes) {
      gpus.push_back({.process = process,
                      .uuid = uuid,
                      .name = readings.name,
                      .use = readings.use});
    }
  }
}

}  // namespace gpuprof::profile
