#include "lib/capture/trim.h"

#include <map>
#include <unordered_set>

#include "lib/capture/format.h"
#include "lib/capture/reader.h"
#include "lib/os/clock.h"

namespace gpuprof::capture {
namespace {

// On the chunks' clock.
struct Window {
  Nanos from = 0;
  Nanos to = 0;

  // A step ends with a launch, which the next one must not get as well.
  bool holds(Nanos time) const { return time >= from && time < to; }
};

// By process.
using Launches = std::map<std::uint32_t, std::unordered_set<std::int64_t>>;

template <typename Visit>
void for_events(const v1::Events& events, Visit visit) {
  Nanos start = 0;
  std::int64_t id = 0;
  for (int i = 0; i < events.type_size(); ++i) {
    visit(i, events.types(static_cast<int>(events.type(i))).kind(),
          start += events.start_delta(i), id += events.id_delta(i));
  }
}

// What one of PyTorch's CUDA pools held, while events before the cut go by.
struct Totals {
  std::int64_t allocated = 0;
  std::uint64_t reserved = 0;
};

// By process, pool and device.
using PoolKey = std::tuple<std::uint32_t, std::uint32_t, std::uint32_t>;

struct Producer {
  Window window;
  bool counted = false;
  Launches launches = {};
  std::map<PoolKey, Totals> untold = {};
};

void trim_events(v1::Events& events, Producer& producer) {
  const v1::Events all = std::exchange(events, {});
  events.set_process(all.process());
  *events.mutable_types() = all.types();
  events.set_dropped_gpu(all.dropped_gpu());
  events.set_dropped_host(all.dropped_host());
  events.set_unfinished_gpu(all.unfinished_gpu());

  Nanos last_start = 0;
  std::int64_t last_id = 0;
  const auto add = [&](int like, std::uint32_t type, Nanos start,
                       std::int64_t id, std::uint64_t amount) {
    events.add_type(type);
    events.add_stack(all.stack(like));
    events.add_tid(all.tid(like));
    events.add_start_delta(start - std::exchange(last_start, start));
    events.add_duration_ns(all.duration_ns(like));
    events.add_id_delta(id - std::exchange(last_id, id));
    events.add_amount(amount);
  };
  for_events(all, [&](int i, int kind, Nanos start, std::int64_t id) {
    const bool follows_launch =
        kind <= v1::EventType::MEMSET && all.tid(i) != 0;
    const bool is_kept = follows_launch
                             ? producer.launches[all.process()].contains(id)
                             : producer.window.holds(start);
    if (is_kept) add(i, all.type(i), start, id, all.amount(i));
    if (kind < v1::EventType::ALLOCATION) return;

    // Totals are recorded only where they do not follow from what came before.
    const v1::EventType& type = all.types(static_cast<int>(all.type(i)));
    const PoolKey key = {all.process(), type.name(), type.device()};
    if (kind == v1::EventType::TOTALS && !is_kept) {
      producer.untold[key] = {id, all.amount(i)};
    }
    const auto totals = producer.untold.find(key);
    if (totals == producer.untold.end()) return;
    const auto size = static_cast<std::int64_t>(all.amount(i));
    if (kind == v1::EventType::ALLOCATION) totals->second.allocated += size;
    if (kind == v1::EventType::FREE) totals->second.allocated -= size;
    if (!is_kept) return;
    if (kind != v1::EventType::TOTALS) {
      (*events.add_types() = type).set_kind(v1::EventType::TOTALS);
      add(i, events.types_size() - 1, start, totals->second.allocated,
          totals->second.reserved);
    }
    producer.untold.erase(totals);
  });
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
  const v1::Samples all = chunk.samples();
  v1::Samples& kept = *chunk.mutable_samples();
  kept.Clear();
  Nanos time = chunk.begin_ns();
  Nanos written = std::clamp(time, window.from, window.to);
  int change = 0;
  int change_tick = 0;
  int last_change_tick = 0;
  std::map<std::uint32_t, int> pending;  // Each thread's latest change.
  for (int tick = 0; tick < all.weight_ns_size() && time < window.to; ++tick) {
    for (; change < all.thread_size() &&
           change_tick + static_cast<int>(all.tick_delta(change)) == tick;
         ++change) {
      change_tick = tick;
      pending[all.thread(change)] = change;
    }
    const Nanos begin = time + static_cast<Nanos>(all.unsampled_ns(tick));
    time = begin + static_cast<Nanos>(all.weight_ns(tick));
    const Nanos from = std::max(begin, window.from);
    const Nanos to = std::min(time, window.to);
    if (to <= from) continue;
    for (const auto& [thread, index] : std::exchange(pending, {})) {
      kept.add_tick_delta(kept.weight_ns_size() - last_change_tick);
      last_change_tick = kept.weight_ns_size();
      kept.add_thread(thread);
      kept.add_stack(all.stack(index));
      kept.add_activity(all.activity(index));
      kept.add_holds_gil(all.holds_gil(index));
      kept.add_syscall(all.syscall(index));
    }
    kept.add_unsampled_ns(from - std::exchange(written, to));
    kept.add_weight_ns(to - from);
  }
  if (kept.weight_ns().empty()) chunk.clear_losses();
}

}  // namespace

void trim_to_steps(std::istream& input, v1::CountedSteps steps,
                   std::size_t counted_in,
                   const std::function<void(std::string_view)>& output) {
  const Nanos first = steps.start_ns(0);
  std::map<std::uint64_t, Producer> producers;
  v1::Chunk chunk;
  for (Reader reader(input, "the capture"); reader.next(chunk);) {
    const Window own = {
        chunk.begin_ns() + first,
        chunk.begin_ns() + steps.end_ns(steps.end_ns_size() - 1)};
    Producer& producer =
        producers
            .try_emplace(chunk.producer(),
                         Producer{own, producers.size() == counted_in})
            .first->second;
    for (const v1::Events& events : chunk.events()) {
      for_events(events, [&](int, int kind, Nanos start, std::int64_t id) {
        if (kind == v1::EventType::LAUNCH && producer.window.holds(start)) {
          producer.launches[events.process()].insert(id);
        }
      });
    }
  }
  for (auto* times : {steps.mutable_start_ns(), steps.mutable_end_ns()}) {
    for (std::int64_t& time : *times) time -= first;
  }

  input.clear();
  input.seekg(0);
  output(file_header());
  for (Reader reader(input, "the capture"); reader.next(chunk);) {
    Producer& producer = producers.at(chunk.producer());
    const Window window = producer.window;
    if (producer.counted) widen_to(chunk, window);
    trim_samples(chunk, window);
    for (v1::Events& events : *chunk.mutable_events()) {
      trim_events(events, producer);
    }
    auto& readings = *chunk.mutable_readings();
    readings.erase(std::remove_if(readings.begin(), readings.end(),
                                  [&](const v1::DeviceReading& reading) {
                                    return !window.holds(reading.time_ns());
                                  }),
                   readings.end());
    chunk.set_begin_ns(std::clamp(chunk.begin_ns(), window.from, window.to));
    chunk.set_end_ns(std::clamp(chunk.end_ns(), window.from, window.to));
    if (chunk.sequence() == 0 && producer.counted) {
      *chunk.mutable_steps() = steps;
    }
    if (chunk.end().reason() == v1::End::STOPPED) {
      chunk.mutable_end()->set_reason(v1::End::WINDOW_OVER);
    }
    output(encode_chunk(chunk));
  }
}

}  // namespace gpuprof::capture
