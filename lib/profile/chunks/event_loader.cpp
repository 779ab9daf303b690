#include "lib/profile/chunks/event_loader.h"

#include <algorithm>

#include "lib/capture/events.h"
#include "lib/capture/pools.h"
#include "lib/profile/time_limits.h"

namespace gpuprof::profile {
namespace {

// Nothing for the events that are not summed into cells.
std::optional<Source> source_of(v1::EventType::Kind kind) {
  switch (capture::category_of(kind)) {
    case capture::EventCategory::kGpuWork:
      return Source::kGpu;
    case capture::EventCategory::kCall:
      return Source::kCall;
    case capture::EventCategory::kRange:
      return Source::kRange;
    case capture::EventCategory::kMemory:
    case capture::EventCategory::kOperator:
    case capture::EventCategory::kCollective:
    case capture::EventCategory::kUnknown:
      break;
  }
  return std::nullopt;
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

// An agent names a thread by its id in the process's own pid namespace.
class ThreadsByTid {
 public:
  explicit ThreadsByTid(Profile& profile) : profile_(profile) {
    for (std::uint32_t i = 0; i < profile.threads.size(); ++i) {
      known_[{profile.threads[i].process, profile.threads[i].namespace_tid}] =
          i;
    }
  }

  std::uint32_t find_or_add(std::size_t process, std::uint32_t namespace_tid) {
    const auto tid = static_cast<int>(namespace_tid);
    const auto [entry, added] =
        known_.try_emplace({process, tid}, profile_.threads.size());
    if (added) {
      // It lived between two samples, or the launch was not seen.
      const Process& owner = profile_.processes[process];
      profile_.threads.push_back({process,
                                  owner.pid == owner.namespace_pid ? tid : 0,
                                  tid, "[unknown]"});
    }
    return entry->second;
  }

 private:
  Profile& profile_;
  std::map<std::pair<std::size_t, int>, std::uint32_t> known_;
};

}  // namespace

// An agent starts a little before the first sample.
bool EventLoader::is_in_range(Nanos since_start) const {
  return std::max<Nanos>(since_start, 0) >= range_.from &&
         since_start < range_.to;
}

std::uint32_t EventLoader::type_index(const v1::EventType& record,
                                      const Producer& producer,
                                      Profile& profile) {
  const Source source = source_of(record.kind()).value_or(Source::kCall);
  EventType type{.source = source,
                 .kind = to_event_kind(record.kind()),
                 .frame = profile.stacks.intern(
                     {.kind = source == Source::kGpu    ? Frame::Kind::kGpu
                              : source == Source::kCall ? Frame::Kind::kCall
                                                        : Frame::Kind::kRange,
                      .name = producer.string(record.name())}),
                 .device = record.device(),
                 .stream = record.stream(),
                 .graph = record.graph(),
                 .grid = {record.grid().begin(), record.grid().end()},
                 .block = {record.block().begin(), record.block().end()}};
  const auto [entry, added] =
      types_.try_emplace(type, profile.event_types.size());
  if (added) profile.event_types.push_back(std::move(type));
  return entry->second;
}

void EventLoader::add_events(const v1::Events& events, Producer& producer,
                             Profile& profile) {
  const std::size_t process = producer.process(events.process(), profile);
  for (DroppedEvents* dropped :
       {&profile.dropped, &profile.processes[process].dropped}) {
    dropped->gpu += events.dropped_gpu();
    dropped->host += events.dropped_host();
  }
  profile.unfinished_gpu_events += events.unfinished_gpu();

  struct Type {
    std::optional<Source> source;
    std::uint32_t index = 0;
    Work work = Work::kCompute;
    GpuWork* gpu = nullptr;
    MemoryLoader::Pool* pool = nullptr;
    v1::EventType::Kind kind = {};
  };
  std::vector<Type> types;
  for (const v1::EventType& record : events.types()) {
    Type& type = types.emplace_back(Type{source_of(record.kind())});
    if (capture::is_memory_event(record.kind())) {
      type.pool = &memory_.pool(process, producer.string(record.name()),
                                record.device(), profile.stacks);
    }
    type.kind = record.kind();
    if (type.kind == v1::EventType::COLLECTIVE) {
      type.index = collectives_.add_type(record, producer);
    }
    if (type.kind == v1::EventType::OPERATOR) {
      type.index = producer.string(record.name()) == capture::kCudaPool ? 1 : 0;
    }
    if (type.source) type.index = type_index(record, producer, profile);
    if (type.source != Source::kGpu) continue;
    type.work = frameworks::work_of(producer.string(record.name()));
    type.gpu = &work_[{process, record.device()}];
  }

  for (const capture::Event& event : capture::EventReader(events)) {
    const Nanos start = bounded(producer.since_start(event.start));
    const Type& type = types[event.type];
    const v1::EventType::Kind kind = type.kind;
    if (type.pool != nullptr) {
      if (capture::is_exact_request(kind) && is_in_range(start)) {
        ++profile.memory_events;
      }
      if (type.pool->in_order &&
          (kind == v1::EventType::ALLOCATION || kind == v1::EventType::FREE)) {
        owners_.note_event(process, event.id, start,
                           kind == v1::EventType::FREE);
      }
      memory_.add(*type.pool,
                  {kind, start, event.id, event.amount, event.tid,
                   producer.stack(event.stack)},
                  profile.stacks);
    }
    if (kind == v1::EventType::OPERATOR) {
      add_operator({static_cast<std::uint32_t>(process), event.tid,
                    producer.stack(event.stack), type.index},
                   event, start, profile);
    }
    if (!is_in_range(start)) continue;
    if (keeps_timeline_ && kind == v1::EventType::COLLECTIVE) {
      collectives_.add_call(process, type.index, producer.stack(event.stack),
                            event, start, profile);
    } else if (keeps_timeline_ && kind == v1::EventType::COLLECTIVE_WORK) {
      collectives_.add_work(process, event, start);
    }
    if (!type.source) continue;
    const Nanos duration = std::max<Nanos>(0, bounded(event.duration));
    const auto [entry, added] =
        cells_.try_emplace({static_cast<std::uint32_t>(process), event.tid,
                            producer.stack(event.stack), type.index},
                           profile.events.size());
    if (added) profile.events.emplace_back();
    EventCell& cell = profile.events[entry->second];
    if (keeps_timeline_) {
      profile.timeline.events.push_back({start, duration, entry->second,
                                         static_cast<std::uint32_t>(event.id)});
    }
    ++cell.count;
    if (type.source == Source::kRange) {
      cell.time_ns += event.amount;
    } else {
      cell.time_ns += duration;
      cell.bytes += event.amount;
    }
    if (type.gpu != nullptr) {
      type.gpu->intervals.push_back(Interval{start, duration, type.work});
    }
  }
}

void EventLoader::add_operator(Key key, const capture::Event& event,
                               Nanos start, Profile& profile) {
  if (key.stack == kEmptyStack || !is_in_range(start)) return;
  const auto [entry, added] =
      operators_.try_emplace(key, profile.operators.size());
  if (added) {
    profile.operators.push_back(
        {.stack = key.stack, .is_on_gpu = key.type != 0});
  }
  const Nanos duration = std::max<Nanos>(0, bounded(event.duration));
  OperatorCell& cell = profile.operators[entry->second];
  ++cell.calls;
  cell.time_ns += duration;
  cell.flops += event.amount;
  if (keeps_timeline_ || profile.stacks.top(key.stack).traits.landmark ==
                             frameworks::Landmark::kAutogradNode) {
    profile.timeline.operators.push_back({start, duration, entry->second});
  }
}

void EventLoader::add(const v1::Chunk& chunk, Producer& producer,
                      Profile& profile) {
  for (const v1::Events& events : chunk.events()) {
    add_events(events, producer, profile);
  }
  for (const v1::Snapshot& snapshot : chunk.snapshots()) {
    add_snapshot(snapshot, producer, profile);
  }
  for (const v1::Owners& owners : chunk.owners()) {
    owners_.add(producer.process(owners.process(), profile),
                bounded(producer.since_start(owners.time_ns())), owners,
                profile.stacks);
  }
  for (const v1::Device& device : chunk.devices()) {
    Gpu& gpu =
        work_[{producer.process(device.process(), profile), device.ordinal()}]
            .gpu;
    gpu.uuid = device.uuid();
    gpu.name = device.name();
  }
  for (const v1::DeviceReading& reading : chunk.readings()) {
    add_reading(reading, producer, profile);
  }
  collectives_.add_groups(chunk, producer, profile);
  add_last_states(chunk, producer, profile);
}

void EventLoader::add_reading(const v1::DeviceReading& reading,
                              Producer& producer, Profile& profile) {
  std::vector<std::size_t> processes;
  for (const std::uint32_t id : reading.processes()) {
    processes.push_back(producer.process(id, profile));
  }
  if (!is_in_range(bounded(producer.since_start(reading.time_ns())))) return;
  readings_.add(reading, processes);
}

// These hold as the capture ends, and so not for a range that ends earlier.
void EventLoader::add_last_states(const v1::Chunk& chunk, Producer& producer,
                                  Profile& profile) const {
  if (producer.since_start(chunk.end_ns()) > range_.to) return;
  CollectiveLoader::add_histories(chunk, producer, profile);
  for (const v1::Crash& crash : chunk.crashes()) {
    profile.crashes.push_back({producer.process(crash.process(), profile),
                               crash.exception(), crash.message(),
                               producer.stack(crash.stack())});
  }
}

void EventLoader::finish(Profile& profile) && {
  ThreadsByTid threads(profile);
  for (const auto& [key, index] : cells_) {
    EventCell& cell = profile.events[index];
    const EventType& type = profile.event_types[key.type];
    cell.thread = threads.find_or_add(key.process, key.tid);
    cell.type = key.type;
    cell.stack = type.source == Source::kRange
                     ? key.stack
                     : profile.stacks.push(key.stack, type.frame);
  }
  for (const auto& [key, index] : operators_) {
    profile.operators[index].thread = threads.find_or_add(key.process, key.tid);
  }
  std::move(collectives_)
      .finish(profile, std::bind_front(&ThreadsByTid::find_or_add, &threads));
  std::move(memory_).finish(profile);
  owners_.finish(profile);
  for (MemoryPool& pool : profile.pools) {
    for (MemorySite& site : pool.sites) {
      // Skip the site of unattributed memory if it is empty, or it would add an
      // unknown thread to every capture.
      if (site.allocations + site.live + site.at_peak == 0) continue;
      site.thread = threads.find_or_add(pool.process, site.thread);
    }
  }
  finish_gpus(profile);
}

void EventLoader::finish_gpus(Profile& profile) {
  for (auto& [key, work] : work_) {
    Gpu& gpu = work.gpu;
    std::tie(gpu.process, gpu.ordinal) = key;
    gpu.time = divide_time(std::move(work.intervals));
    // A process sees every GPU of its host, and mostly uses one.
    if (readings_.claim(gpu) || gpu.time.events > 0) {
      profile.gpus.push_back(std::move(gpu));
    }
  }
  readings_.add_unclaimed(profile);
}

}  // namespace gpuprof::profile
