#include "lib/profile/chunks/sample_loader.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "lib/base/bytes.h"
#include "lib/profile/chunks/wait_loader.h"
#include "lib/profile/time_limits.h"

namespace gpuprof::profile {
namespace {

Activity to_activity(int activity) {
  switch (activity) {
    case v1::ACTIVITY_RUNNING:
      return Activity::kRunning;
    case v1::ACTIVITY_BLOCKED:
      return Activity::kBlocked;
    case v1::ACTIVITY_GIL_WAIT:
      return Activity::kGilWait;
    case v1::ACTIVITY_STOPPED:
      return Activity::kStopped;
    default:
      return Activity::kUnknown;
  }
}

// Those ticks of one chunk that lie in the time range, with running totals, so
// that a run of any length costs one subtraction.
class TicksInRange {
 public:
  struct Total {
    std::uint64_t count = 0;
    std::uint64_t time = 0;
  };

  TicksInRange(const v1::Chunk& chunk, const Producer& producer,
               TimeRange range) {
    for (const capture::Tick& tick : capture::ticks_of(chunk)) {
      const Nanos end = producer.since_start(tick.end);
      Total total = totals_.back();
      if (end >= range.from && end < range.to) {
        if (tick.follows_gap) after_gaps_.push_back(total.count);
        spans_.push_back(
            {bounded(producer.since_start(tick.begin)), bounded(end)});
        total = {total.count + 1, total.time + (tick.end - tick.begin)};
      }
      totals_.push_back(total);
    }
  }

  // The time that each stands for.
  const std::vector<Span>& spans() const { return spans_; }

  // `first` and `end` count all of the chunk's ticks, in range or not.
  Total between(std::size_t first, std::size_t end) const {
    return {totals_[end].count - totals_[first].count,
            totals_[end].time - totals_[first].time};
  }

  // Calls `visit(start, end)` for each stretch of those ticks without a gap.
  template <typename Visit>
  void for_stretches(std::size_t first, std::size_t end, Visit visit) const {
    const std::uint64_t last = totals_[end].count;
    for (std::uint64_t from = totals_[first].count; from < last;) {
      const auto gap = std::ranges::upper_bound(after_gaps_, from);
      const std::uint64_t to =
          gap == after_gaps_.end() ? last : std::min(*gap, last);
      visit(spans_[from].start, spans_[to - 1].end);
      from = to;
    }
  }

 private:
  std::vector<Total> totals_ = std::vector<Total>(1);  // Before each tick.
  std::vector<Span> spans_;
  std::vector<std::uint64_t> after_gaps_;  // Indices in `spans_`.
};

}  // namespace

std::uint32_t SampleLoader::cell_of(const capture::Sample& sample,
                                    Producer& producer, Profile& profile) {
  const State state{to_activity(sample.activity), sample.holds_gil,
                    producer.string(sample.syscall)};
  const auto [known_state, is_new_state] =
      states_.try_emplace(state, profile.states.size());
  if (is_new_state) profile.states.push_back(state);

  const Cell cell{producer.thread(sample.thread, profile),
                  producer.stack(sample.stack), known_state->second};
  const std::uint32_t index = cells_.find_or_add(
      hash_of(cell.thread, cell.stack, cell.state), profile.cells.size(),
      [&](std::uint32_t id) {
        const Cell& known = profile.cells[id];
        return known.thread == cell.thread && known.stack == cell.stack &&
               known.state == cell.state;
      });
  if (index == profile.cells.size()) profile.cells.push_back(cell);
  return index;
}

void SampleLoader::add(const v1::Chunk& chunk, Producer& producer,
                       Profile& profile) {
  const TicksInRange ticks(chunk, producer, options_.range);
  // Backward is tied to forward by time.
  const bool keeps_timeline =
      options_.timeline ||
      std::ranges::any_of(profile.processes, [](const Process& process) {
        return process.pytorch && !process.agent.empty();
      });
  if (keeps_timeline) {
    std::vector<Nanos>& times = profile.captures[producer.capture()].ticks;
    for (const Span& tick : ticks.spans()) {
      if (times.empty() || tick.end >= times.back()) times.push_back(tick.end);
    }
  }

  // A run is a thread's ticks from one change to the next.
  const auto add_run = [&](const capture::SampleChange& run, std::size_t end) {
    const auto [count, time] = ticks.between(run.tick, end);
    if (count == 0 || run.sample.activity == v1::ACTIVITY_GONE) return;
    const std::uint32_t index = cell_of(run.sample, producer, profile);
    Cell& cell = profile.cells[index];
    cell.samples += count;
    cell.time_ns += time;
    if (!keeps_timeline) return;
    profile.timeline.spans.resize(profile.threads.size());
    ticks.for_stretches(run.tick, end, [&](Nanos from, Nanos to) {
      append_span({from, to, index}, profile.timeline.spans[cell.thread]);
    });
  };
  std::map<std::uint32_t, capture::SampleChange> runs;  // By thread.
  for (const capture::SampleChange& change :
       capture::SampleReader(chunk.samples())) {
    const auto [run, added] = runs.try_emplace(change.sample.thread, change);
    if (!added) add_run(std::exchange(run->second, change), change.tick);
  }
  for (const auto& [thread, run] : runs) {
    add_run(run, chunk.samples().weight_ns_size());
  }
  add_timing(chunk, producer, profile);
  add_wait_surveys(chunk, options_.range, producer, profile);
}

void SampleLoader::add_timing(const v1::Chunk& chunk, const Producer& producer,
                              Profile& profile) {
  Capture& capture = profile.captures[producer.capture()];
  const Nanos end = bounded(producer.since_start(chunk.end_ns()));
  capture.duration = std::max(capture.duration, end);
  capture.tick_count += chunk.samples().weight_ns_size();
  profile.duration = std::max(profile.duration, end);
  if (chunk.reset()) {
    capture.asked_rate_hz = chunk.info().rate_hz();
    capture.has_allocations = chunk.info().memory();
    capture.has_shapes = chunk.info().shapes();
    profile.rate_hz = std::max(profile.rate_hz, capture.asked_rate_hz);
    if (chunk.info().sampler() == v1::SAMPLER_BPF) {
      profile.timing.used_bpf = true;
    } else if (chunk.info().native()) {
      profile.timing.used_ptrace = true;
    }
  }

  Timing& timing = profile.timing;
  timing.ticks += chunk.samples().weight_ns_size();
  // More than `unsampled_ns`: a capture can end between two ticks, and damage
  // can have taken the chunks before this one.
  const Nanos begin = std::min(bounded(producer.since_start(chunk.begin_ns())),
                               std::exchange(ends_[producer.capture()], end));
  std::uint64_t unsampled = std::max<Nanos>(0, end - begin);
  for (const std::uint64_t weight : chunk.samples().weight_ns()) {
    unsampled -= std::min(unsampled, weight);
  }
  timing.unsampled_ns += unsampled;
  timing.late += chunk.losses().late_ticks();
  timing.throttled += chunk.losses().throttled_ticks();
  timing.cpu_throttled += chunk.losses().cpu_throttled_ticks();
  timing.interrupts +=
      std::min(chunk.losses().interrupts(), chunk.losses().pauses());
  timing.pauses += chunk.losses().pauses();
  timing.paused_ns += chunk.losses().paused_ns();
  timing.longest_pause_ns =
      std::max(timing.longest_pause_ns, chunk.losses().longest_pause_ns());
}

}  // namespace gpuprof::profile
