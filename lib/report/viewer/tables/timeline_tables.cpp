#include <algorithm>
#include <tuple>

#include "lib/report/viewer/tables/table.h"
#include "lib/report/viewer/tables/tables.h"

namespace gpuprof::report::viewer {
namespace {

using profile::Event;
using profile::Span;

// A GPU's stream, or one thread's calls or ranges.
struct Track {
  std::size_t process = 0;
  profile::Source source = profile::Source::kGpu;
  std::uint32_t thread = 0;
  std::uint32_t device = 0;
  std::uint32_t stream = 0;

  auto operator<=>(const Track&) const = default;
};

Track track_of(const profile::Profile& profile,
               const profile::EventCell& cell) {
  const profile::EventType& type = profile.event_types[cell.type];
  const std::size_t process = profile.threads[cell.thread].process;
  if (type.source != profile::Source::kGpu) {
    return {process, type.source, cell.thread};
  }
  return {process, type.source, 0, type.device, type.stream};
}

void write_captures(const Scope& scope, Output& output) {
  using profile::Capture;
  const std::vector<Capture>& captures = scope.profile().captures;
  std::uint64_t origin = -1;
  std::vector<Nanos> ticks;
  for (const Capture& capture : captures) {
    origin = std::min<std::uint64_t>(origin, capture.start_realtime);
    ticks.insert(ticks.end(), capture.ticks.begin(), capture.ticks.end());
  }
  Table(output, "captures", captures)
      .column("offset",
              [&](const Capture& c) { return c.start_realtime - origin; })
      .column("realtime", &Capture::start_realtime)
      .column("isTrace", &Capture::is_trace)
      .column("ticks", [](const Capture& c) { return c.ticks.size(); });
  Table(output, "ticks", ticks).rising_column("time", std::identity());
}

// Thread after thread.
void write_spans(const Scope& scope, Output& output) {
  const auto& by_thread = scope.profile().timeline.spans;
  std::vector<const Span*> spans;
  for (std::size_t thread = 0; thread < by_thread.size(); ++thread) {
    if (!scope.has_thread(thread)) continue;
    for (const Span& span : by_thread[thread]) {
      if (scope.has_time(span.start)) spans.push_back(&span);
    }
  }
  const Nanos last = scope.horizon().value_or(scope.view().options().range.to);
  Table(output, "spans", spans)
      .rising_column("start", &Span::start)
      .column("duration",
              [&](const Span* span) {
                return std::min(span->end, last) - span->start;
              })
      .column("cell", &Span::cell);
}

// Track after track, and in each by start, with outer events before inner ones.
void write_events(const Scope& scope, Output& output) {
  const profile::Profile& profile = scope.profile();
  std::map<Track, std::vector<const Event*>> tracks;
  std::vector<std::vector<const Event*>*> by_cell;
  by_cell.reserve(profile.events.size());
  for (const profile::EventCell& cell : profile.events) {
    by_cell.push_back(scope.has_thread(cell.thread)
                          ? &tracks[track_of(profile, cell)]
                          : nullptr);
  }
  for (const Event& event : profile.timeline.events) {
    if (by_cell[event.cell] != nullptr && scope.has_time(event.start)) {
      by_cell[event.cell]->push_back(&event);
    }
  }
  std::vector<const Event*> events;
  for (auto& [track, own] : tracks) {
    std::stable_sort(own.begin(), own.end(),
                     [](const Event* a, const Event* b) {
                       return std::tie(a->start, b->duration) <
                              std::tie(b->start, a->duration);
                     });
    events.insert(events.end(), own.begin(), own.end());
  }

  Table(output, "tracks", tracks)
      .column("process", [](const auto& t) { return t.first.process; })
      .column("source", [](const auto& t) { return t.first.source; })
      .column("thread", [](const auto& t) { return t.first.thread; })
      .column("device", [](const auto& t) { return t.first.device; })
      .column("stream", [](const auto& t) { return t.first.stream; })
      .column("count", [](const auto& t) { return t.second.size(); });
  Table(output, "events", events)
      .rising_column("start", &Event::start)
      .column("duration", &Event::duration)
      .column("cell", &Event::cell)
      .rising_column("correlation", &Event::correlation);
}

}  // namespace

void write_timeline_tables(const Scope& scope, Output& output) {
  write_captures(scope, output);
  write_spans(scope, output);
  write_events(scope, output);
}

}  // namespace gpuprof::report::viewer
