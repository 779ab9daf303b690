#include "cli/diff/blocks.h"

#include <algorithm>
#include <set>

#include "cli/analysis/steps.h"

namespace gpuprof::diff {
namespace {

using analysis::Profile;
using analysis::Sample;
using analysis::View;

// Fewer would judge the noise poorly, and more would be short enough to
// resemble their neighbours.
constexpr std::size_t kMostBlocks = 20;
constexpr std::size_t kFewestTicksInBlock = 5;

// A file may hold several captures, one after another or from several hosts.
Nanos offset_of(const Profile& profile, std::size_t process) {
  constexpr Nanos kFarthest = Nanos{1} << 60;  // For a damaged file's clock.
  const std::size_t capture = profile.processes[process].capture;
  const auto start = [&](std::size_t index) {
    return std::clamp(profile.captures[index].start_realtime, Nanos{0},
                      4 * kFarthest);
  };
  return std::clamp(start(capture) - start(0), -kFarthest, kFarthest);
}

Nanos offset_of(const Profile& profile, const analysis::Thread& thread) {
  return offset_of(profile, thread.process);
}

bool is_trace(const Profile& profile) {
  return std::ranges::any_of(profile.captures, &analysis::Capture::is_trace);
}

void extend(std::vector<Period>& periods, Period next) {
  if (next.end <= next.start) return;
  if (periods.empty() || next.start > periods.back().end) {
    periods.push_back(next);
  }
  periods.back().end = std::max(periods.back().end, next.end);
}

std::vector<Period> observed_time(const View& view) {
  const Profile& profile = view.profile();
  std::vector<Period> all;
  if (is_trace(profile)) {
    const analysis::TimeRange& range = view.options().range;
    extend(all, {range.from, std::min(range.to, profile.duration)});
    return all;
  }
  for (std::size_t thread = 0; thread < profile.threads.size(); ++thread) {
    const Nanos offset = offset_of(profile, profile.threads[thread]);
    std::vector<Period> own;
    for (const analysis::Span& span : profile.timeline.spans[thread]) {
      extend(own, {span.start + offset, span.end + offset});
    }
    all.insert(all.end(), own.begin(), own.end());
  }
  std::ranges::sort(all, {}, &Period::start);
  std::vector<Period> merged;
  for (const Period& period : all) extend(merged, period);
  return merged;
}

// Which block each moment belongs to, if any.
class Calendar {
 public:
  void add(Period period, std::size_t block, Blocks& blocks) {
    pieces_.push_back({period, static_cast<std::uint32_t>(block)});
    blocks.seconds.resize(block + 1);
    blocks.seconds[block] += to_seconds(period.end - period.start);
  }

  // Calls `take(block, share of the period, whether it starts there)`.
  template <typename Take>
  void share_out(Period period, Take take) const {
    period.end = std::max(period.end, period.start + 1);
    auto piece =
        std::ranges::upper_bound(pieces_, period.start, {}, &Piece::end);
    for (; piece != pieces_.end() && piece->start < period.end; ++piece) {
      const Nanos overlap = std::min(period.end, piece->end) -
                            std::max(period.start, piece->start);
      take(piece->block,
           static_cast<double>(overlap) /
               static_cast<double>(period.end - period.start),
           period.start >= piece->start);
    }
  }

 private:
  struct Piece : Period {
    std::uint32_t block;
  };
  std::vector<Piece> pieces_;
};

Calendar divide_steps(const std::vector<Period>& steps, Blocks& blocks) {
  Calendar calendar;
  blocks.steps.resize(std::min(kMostBlocks, steps.size()));
  for (std::size_t step = 0; step < steps.size(); ++step) {
    const std::size_t block = step * blocks.steps.size() / steps.size();
    calendar.add(steps[step], block, blocks);
    ++blocks.steps[block];
  }
  return calendar;
}

Calendar divide_time(const std::vector<Period>& observed, Nanos length,
                     Blocks& blocks) {
  const auto shortest =
      static_cast<Nanos>(kFewestTicksInBlock * blocks.tick_ns) + 1;
  const Nanos count = std::clamp<Nanos>(length / shortest, 1, kMostBlocks);
  const Nanos each = length / count + 1;
  Calendar calendar;
  Nanos done = 0;
  for (Period rest : observed) {
    while (rest.start < rest.end) {
      const Nanos part = std::min(rest.end - rest.start, each - done % each);
      calendar.add({rest.start, rest.start + part}, done / each, blocks);
      rest.start += part;
      done += part;
    }
  }
  return calendar;
}

// Adds up what falls to one source of amounts, such as a cell, in one block.
class Sums {
 public:
  Sums(const Calendar& calendar, Blocks& blocks)
      : calendar_(calendar), amounts_(blocks.amounts) {}

  void add(std::size_t source, Period period, const Amount& whole) {
    calendar_.share_out(
        period, [&](std::uint32_t block, double share, bool starts_here) {
          const auto [entry, added] = places_.try_emplace(
              source * kMostBlocks + block, amounts_.size());
          if (added) {
            amounts_.push_back(
                {whole.thread, whole.stack, block, whole.is_waiting});
          }
          amounts_[entry->second].value += share * whole.value;
          if (starts_here) amounts_[entry->second].events += whole.events;
        });
  }

 private:
  const Calendar& calendar_;
  std::vector<Amount>& amounts_;
  std::unordered_map<std::size_t, std::size_t> places_;
};

void add_spans(const View& view, Sums& sums) {
  const Profile& profile = view.profile();
  std::set<std::pair<const analysis::Thread*, const analysis::State*>> in_view;
  for (const Sample& sample : view.samples()) {
    in_view.emplace(sample.thread, sample.state);
  }
  for (const std::vector<analysis::Span>& spans : profile.timeline.spans) {
    for (const analysis::Span& span : spans) {
      const analysis::Cell& cell = profile.cells[span.cell];
      const analysis::Thread& thread = profile.threads[cell.thread];
      const analysis::State& state = profile.states[cell.state];
      if (!in_view.contains({&thread, &state})) continue;
      const Nanos offset = offset_of(profile, thread);
      sums.add(span.cell, {span.start + offset, span.end + offset},
               {.thread = &thread,
                .stack = view.shown_stack(cell.stack),
                .is_waiting = state.activity != analysis::Activity::kRunning,
                .value = static_cast<double>(span.end - span.start)});
    }
  }
}

void add_events(const View& view, Sums& sums) {
  const Profile& profile = view.profile();
  std::vector<const Sample*> samples(profile.events.size());
  for (const Sample& sample : view.samples()) {
    samples[sample.events - profile.events.data()] = &sample;
  }
  // A range counts without the ranges inside it, which only its cell knows.
  Series durations(profile.events.size());
  for (const analysis::Event& event : profile.timeline.events) {
    durations[event.cell] += static_cast<double>(event.duration);
  }
  for (const analysis::Event& event : profile.timeline.events) {
    const Sample* sample = samples[event.cell];
    if (sample == nullptr || durations[event.cell] == 0) continue;
    const Nanos offset = offset_of(profile, *sample->thread);
    sums.add(
        event.cell, {event.start + offset, event.end() + offset},
        {.thread = sample->thread,
         .stack = sample->stack,
         .value = static_cast<double>(sample->value) *
                  static_cast<double>(event.duration) / durations[event.cell],
         .events = 1});
  }
}

// An allocation does not know its thread, so the threads that allocated from
// one stack share each such allocation as they share the sum.
void add_allocations(const View& view, Sums& sums) {
  using Site = std::pair<std::size_t, analysis::StackId>;
  const auto each_allocation = [&view](const auto& take) {
    for (const analysis::MemoryPool* pool : view.pools()) {
      if (pool->name != view.pool_name()) continue;
      for (const analysis::MemoryEvent& event : pool->events) {
        if (event.action != analysis::MemoryEvent::Action::kAllocation)
          continue;
        take(Site(pool->process, view.shown_stack(event.stack)), event);
      }
    }
  };
  std::map<Site, double> allocated;
  each_allocation([&](const Site& site, const analysis::MemoryEvent& event) {
    allocated[site] += static_cast<double>(event.size);
  });
  std::map<Site, std::vector<const Sample*>> samples;
  for (const Sample& sample : view.samples()) {
    const Site site(sample.thread->process, sample.stack);
    // The view gives an empty stack a marker.
    samples[allocated.contains(site) ? site
                                     : Site(site.first, analysis::kEmptyStack)]
        .push_back(&sample);
  }
  each_allocation([&](const Site& site, const analysis::MemoryEvent& event) {
    const Nanos time = event.time + offset_of(view.profile(), site.first);
    for (const Sample* sample : samples[site]) {
      const double share =
          static_cast<double>(sample->value) / std::max(allocated[site], 1.0);
      sums.add(sample - view.samples().data(), {time, time},
               {.thread = sample->thread,
                .stack = sample->stack,
                .value = share * static_cast<double>(event.size),
                .events = share});
    }
  });
}

}  // namespace

Steps whole_steps(const View& view) {
  const Profile& profile = view.profile();
  const std::vector<Period> observed = observed_time(view);
  std::vector<analysis::Steps> found = find_steps(analysis::Evidence(view));
  std::ranges::stable_sort(found, {}, [&](const analysis::Steps& one) {
    return std::pair(offset_of(profile, profile.threads[one.thread]),
                     -std::ssize(one.steps));
  });
  Steps result;
  for (const analysis::Steps& one : found) {
    const analysis::Thread& thread = profile.threads[one.thread];
    const Nanos offset = offset_of(profile, thread);
    const std::vector<analysis::Step>& steps = one.steps;
    for (std::size_t i = 0; i < steps.size(); ++i) {
      // What happens between two calls of a step function counts too.
      const bool is_last = i + 1 == steps.size();
      if (is_last && i > 0 && steps[i - 1].end < steps[i].start) break;
      const Period step{steps[i].start + offset,
                        (is_last ? steps[i].end : steps[i + 1].start) + offset};
      // Other ranks take the same steps at the same time.
      const bool is_repeat =
          !result.periods.empty() && step.start < result.periods.back().end;
      // A time that was not sampled may hide any number of steps.
      const auto around =
          std::ranges::upper_bound(observed, step.start, {}, &Period::end);
      if (is_repeat || around == observed.end() || step.start < around->start ||
          step.end > around->end) {
        continue;
      }
      result.periods.push_back(step);
      result.thread = &thread;
    }
  }
  return result;
}

Blocks cut_into_blocks(const View& view, const std::vector<Period>& steps) {
  const analysis::Metric metric = view.options().metric;
  Blocks blocks;
  if (is_level(metric)) {
    blocks.seconds = {1};
    for (const Sample& sample : view.samples()) {
      blocks.amounts.push_back({.thread = sample.thread,
                                .stack = sample.stack,
                                .value = static_cast<double>(sample.value)});
    }
    return blocks;
  }

  const std::vector<Period> observed = observed_time(view);
  Nanos length = 0;
  for (const Period& period : observed) length += period.end - period.start;
  const bool is_sampled = !source_of(metric) && !is_of_memory(metric);
  for (const analysis::Capture& capture : view.profile().captures) {
    const std::vector<Nanos>& ticks = capture.ticks;
    if (!is_sampled || ticks.empty()) continue;
    const Nanos covered =
        ticks.size() == 1 ? length : std::min(length, ticks.back() - ticks[0]);
    blocks.tick_ns =
        std::max(blocks.tick_ns, static_cast<double>(covered) /
                                     static_cast<double>(ticks.size()));
  }

  const Calendar calendar = steps.empty()
                                ? divide_time(observed, length, blocks)
                                : divide_steps(steps, blocks);
  Sums sums(calendar, blocks);
  (is_sampled          ? add_spans
   : source_of(metric) ? add_events
                       : add_allocations)(view, sums);
  return blocks;
}

}  // namespace gpuprof::diff
