#include "lib/capture/trimming/trim.h"

#include <map>
#include <unordered_set>

#include "lib/capture/events.h"
#include "lib/capture/format.h"
#include "lib/capture/reader.h"
#include "lib/capture/samples.h"

namespace gpuprof::capture {
namespace {

// The ids of the launches in the window, by process.
using Launches = std::map<std::uint32_t, std::unordered_set<std::uint64_t>>;

const v1::EventType& type_of(const Event& event, const v1::Events& events) {
  return events.types(static_cast<int>(event.type));
}

// What one of PyTorch's CUDA pools holds.
struct Totals {
  std::uint64_t allocated = 0;
  std::uint64_t reserved = 0;
};

// By process, pool and device.
using PoolKey = std::tuple<std::uint32_t, std::uint32_t, std::uint32_t>;

struct TrimmedProducer {
  Window window;
  bool made_the_steps = false;
  Launches launches = {};
  // Of pools whose last TOTALS event was cut off. A capture has such events
  // only where the totals do not follow from the events before, so the first
  // event of the pool that is kept needs a new one after it.
  std::map<PoolKey, Totals> owed_totals = {};
};

void trim_events(v1::Events& events, TrimmedProducer& producer) {
  const v1::Events all = take_columns(events);
  EventWriter kept(events);
  for (const Event& event : EventReader(all)) {
    const v1::EventType& type = type_of(event, events);
    const v1::EventType::Kind kind = type.kind();
    const bool follows_launch = is_gpu_work(kind) && event.tid != 0;
    const bool is_kept =
        follows_launch ? producer.launches[events.process()].contains(event.id)
                       : producer.window.holds(event.start);
    if (is_kept) kept.add(event);
    if (!is_memory_event(kind)) continue;

    const PoolKey key = {events.process(), type.name(), type.device()};
    if (kind == v1::EventType::TOTALS && !is_kept) {
      producer.owed_totals[key] = {event.id, event.amount};
    }
    const auto owed = producer.owed_totals.find(key);
    if (owed == producer.owed_totals.end()) continue;
    Totals& totals = owed->second;
    if (kind == v1::EventType::ALLOCATION) totals.allocated += event.amount;
    if (kind == v1::EventType::FREE) totals.allocated -= event.amount;
    if (!is_kept) continue;
    if (kind != v1::EventType::TOTALS) {
      (*events.add_types() = type).set_kind(v1::EventType::TOTALS);
      Event added = event;
      added.type = events.types_size() - 1;
      added.id = totals.allocated;
      added.amount = totals.reserved;
      kept.add(added);
    }
    producer.owed_totals.erase(owed);
  }
}

// An agent begins a little before the first sample and ends after the last, so
// a step that launches have shown may reach beyond them.
void widen_to(v1::Chunk& chunk, Window window) {
  if (chunk.sequence() == 0 && chunk.begin_ns() > window.from) {
    if (v1::Samples& samples = *chunk.mutable_samples();
        !samples.unsampled_ns().empty()) {
      samples.set_unsampled_ns(
          0, samples.unsampled_ns(0) + chunk.begin_ns() - window.from);
    }
    chunk.set_begin_ns(window.from);
  }
  if (chunk.has_end()) chunk.set_end_ns(std::max(chunk.end_ns(), window.to));
}

void trim_samples(v1::Chunk& chunk, Window window) {
  const std::vector<Tick> ticks = ticks_of(chunk);
  const v1::Samples all = std::exchange(*chunk.mutable_samples(), {});
  SampleReader changes(all);
  SampleWriter kept(*chunk.mutable_samples());
  Nanos written = std::clamp(chunk.begin_ns(), window.from, window.to);
  std::map<std::uint32_t, Sample> pending;  // Each thread's latest change.
  for (std::size_t tick = 0; tick < ticks.size(); ++tick) {
    for (; changes != SampleReader::end() && (*changes).tick == tick;
         ++changes) {
      pending[(*changes).sample.thread] = (*changes).sample;
    }
    const Nanos from = std::max(ticks[tick].begin, window.from);
    const Nanos to = std::min(ticks[tick].end, window.to);
    if (to <= from) continue;
    for (const auto& [thread, sample] : std::exchange(pending, {})) {
      kept.add_change(sample);
    }
    kept.add_tick(to - from, from - std::exchange(written, to));
  }
  if (chunk.samples().weight_ns().empty()) chunk.clear_losses();
}

}  // namespace

void trim_to_window(v1::Chunk& chunk, Window window) {
  trim_samples(chunk, window);
  keep_if(*chunk.mutable_readings(), [&](const v1::DeviceReading& reading) {
    return window.holds(reading.time_ns());
  });
  chunk.set_begin_ns(std::clamp(chunk.begin_ns(), window.from, window.to));
  chunk.set_end_ns(std::clamp(chunk.end_ns(), window.from, window.to));
}

void trim_to_steps(std::istream& input, v1::CountedSteps steps,
                   std::size_t counted_in,
                   const std::function<void(std::string_view)>& output) {
  const Nanos first = steps.start_ns(0);
  std::map<std::uint64_t, TrimmedProducer> producers;
  v1::Chunk chunk;
  for (Reader reader(input, "the capture"); reader.next(chunk);) {
    const Window own = {
        chunk.begin_ns() + first,
        chunk.begin_ns() + steps.end_ns(steps.end_ns_size() - 1)};
    TrimmedProducer& producer =
        producers
            .try_emplace(chunk.producer(),
                         TrimmedProducer{own, producers.size() == counted_in})
            .first->second;
    for (const v1::Events& events : chunk.events()) {
      for (const Event& event : EventReader(events)) {
        if (type_of(event, events).kind() == v1::EventType::LAUNCH &&
            producer.window.holds(event.start)) {
          producer.launches[events.process()].insert(event.id);
        }
      }
    }
  }
  for (auto* times : {steps.mutable_start_ns(), steps.mutable_end_ns()}) {
    for (std::int64_t& time : *times) time -= first;
  }

  input.clear();
  input.seekg(0);
  output(file_header());
  for (Reader reader(input, "the capture"); reader.next(chunk);) {
    TrimmedProducer& producer = producers.at(chunk.producer());
    const Window window = producer.window;
    if (producer.made_the_steps) widen_to(chunk, window);
    trim_to_window(chunk, window);
    for (v1::Events& events : *chunk.mutable_events()) {
      trim_events(events, producer);
    }
    if (chunk.sequence() == 0 && producer.made_the_steps) {
      *chunk.mutable_steps() = steps;
    }
    if (chunk.end().reason() == v1::End::STOPPED) {
      chunk.mutable_end()->set_reason(v1::End::WINDOW_OVER);
    }
    output(encode_chunk(chunk));
  }
}

}  // namespace gpuprof::capture
