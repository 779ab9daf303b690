#include "lib/analysis/diff/blocks.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

namespace gpuprof::diff {
namespace {

using analysis::Sample;
using analysis::View;
using profile::Profile;

// Fewer would judge the noise poorly, and more would be short enough to
// resemble their neighbours.
constexpr std::size_t kMaxBlocks = 20;
constexpr std::size_t kFewestTicksInBlock = 5;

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
  blocks.steps.resize(std::min(kMaxBlocks, steps.size()));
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
  const Nanos count = std::clamp<Nanos>(length / shortest, 1, kMaxBlocks);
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
          const auto [entry, added] =
              places_.try_emplace(source * kMaxBlocks + block, amounts_.size());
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
  std::set<std::pair<const profile::Thread*, const profile::State*>> in_view;
  for (const Sample& sample : view.samples()) {
    in_view.emplace(sample.thread, sample.state);
  }
  for (const std::vector<profile::Span>& spans : profile.timeline.spans) {
    for (const profile::Span& span : spans) {
      const profile::Cell& cell = profile.cells[span.cell];
      const profile::Thread& thread = profile.threads[cell.thread];
      const profile::State& state = profile.states[cell.state];
      if (!in_view.contains({&thread, &state})) continue;
      const Nanos offset = offset_of(profile, thread);
      sums.add(span.cell, {span.start + offset, span.end + offset},
               {.thread = &thread,
                .stack = view.shown_stack(cell.stack),
                .is_waiting = state.activity != profile::Activity::kRunning,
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
  for (const profile::Event& event : profile.timeline.events) {
    durations[event.cell] += static_cast<double>(event.duration);
  }
  for (const profile::Event& event : profile.timeline.events) {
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
  using Site = std::pair<std::size_t, profile::StackId>;
  const auto each_allocation = [&view](const auto& take) {
    for (const profile::MemoryPool* pool : view.pools()) {
      if (pool->name != view.pool_name()) continue;
      for (const profile::MemoryEvent& event : pool->events) {
        if (event.action != profile::MemoryEvent::Action::kAllocation) {
          continue;
        }
        take(Site(pool->process, view.shown_stack(event.stack)), event);
      }
    }
  };
  std::map<Site, double> allocated;
  each_allocation([&](const Site& site, const profile::MemoryEvent& event) {
    allocated[site] += static_cast<double>(event.size);
  });
  std::map<Site, std::vector<const Sample*>> samples;
  for (const Sample& sample : view.samples()) {
    const Site site(sample.thread->process, sample.stack);
    // The view gives an empty stack a marker.
    samples[allocated.contains(site) ? site
                                     : Site(site.first, profile::kEmptyStack)]
        .push_back(&sample);
  }
  each_allocation([&](const Site& site, const profile::MemoryEvent& event) {
    for (const Sample* sample : samples[site]) {
      const Nanos time =
          event.time + offset_of(view.profile(), *sample->thread);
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
  if (is_sampled) blocks.tick_ns = effective_tick(view.profile(), observed);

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
