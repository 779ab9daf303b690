#include "cli/top/pages.h"

#include <fmt/format.h>

#include <algorithm>

#include "lib/capture/markers.h"
#include "lib/control/agent_endpoint.h"
#include "lib/report/words/words.h"

namespace gpuprof::top {
namespace {

using analysis::Grouping;
using analysis::Metric;
using analysis::Row;
using analysis::Sample;
using analysis::View;
using profile::Activity;
using profile::Frame;

constexpr std::size_t kMaxRows = 500;

// A thread that only waits would top the table, with all its time in one line.
// A main thread stays, since the job waits when it does.
std::vector<Sample> without_parked_threads(const View& view) {
  std::map<const profile::Thread*, std::uint64_t> all;
  std::map<const profile::Thread*, std::uint64_t> active;
  for (const Sample& sample : view.samples()) {
    all[sample.thread] += sample.value;
    if (sample.state == nullptr ||
        sample.state->activity != Activity::kBlocked) {
      active[sample.thread] += sample.value;
    }
  }
  std::vector<Sample> samples = view.samples();
  std::erase_if(samples, [&](const Sample& sample) {
    const profile::Thread* thread = sample.thread;
    const profile::Process& process = view.process_of(*thread);
    if (thread->tid == process.pid && process.role != "DataLoader worker" &&
        process.role != "launcher") {
      return false;
    }
    return active[thread] <= all[thread] / 100 ||
           thread->name == control::kAgentThreadName;
  });
  return samples;
}

// What one thread or one stream has if it is busy all the time.
std::uint64_t whole_window(const View& view) {
  const profile::Profile& profile = view.profile();
  if (view.options().metric == Metric::kSamples) return profile.timing.ticks;
  return profile.duration -
         (source_of(view.options().metric) ? 0 : profile.timing.unsampled_ns);
}

Frame main_place(const View& view, std::span<const Sample> samples) {
  const Frame line = group(view, samples, Grouping::kOwnLine).front().frame;
  return line.is_marker(capture::kNoPythonFrames)
             ? group(view, samples, Grouping::kFunction).front().frame
             : line;
}

Table thread_table(const View& view) {
  struct Times {
    std::uint64_t running = 0;
    std::uint64_t with_gil = 0;
    std::uint64_t gil_wait = 0;
    std::uint64_t blocked = 0;
    std::vector<Sample> samples;
  };
  std::map<const profile::Thread*, Times> by_thread;
  for (const Sample& sample : view.samples()) {
    Times& times = by_thread[sample.thread];
    const Activity activity = sample.state->activity;
    (activity == Activity::kRunning   ? times.running
     : activity == Activity::kGilWait ? times.gil_wait
                                      : times.blocked) += sample.value;
    if (sample.state->holds_gil) times.with_gil += sample.value;
    times.samples.push_back(sample);
  }
  std::vector<const Times*> busiest;
  busiest.reserve(by_thread.size());
  for (const auto& [thread, times] : by_thread) busiest.push_back(&times);
  std::ranges::stable_sort(busiest, std::greater(), [](const Times* times) {
    return times->running + times->gil_wait;
  });
  busiest.resize(std::min(busiest.size(), kMaxRows));

  constexpr std::string_view kColumns = "{:>7} {:>7} {:>8} {:>7} {:>7}  {}";
  Table table{{fmt::format(kColumns, "RUNNING", "HAS GIL", "GIL WAIT",
                           "BLOCKED", "TID", "THREAD, AND WHERE IT MOSTLY IS"),
               Line::Style::kBar},
              {},
              "No samples."};
  const std::uint64_t whole = whole_window(view);
  for (const Times* times : busiest) {
    const profile::Thread& thread = *times->samples.front().thread;
    std::string name = report::describe(Frame{.name = thread.name});
    if (view.profile().processes.size() > 1) {
      name += " of " + report::short_name(view.process_of(thread));
    }
    name += ": " + report::describe(main_place(view, times->samples));
    table.rows.push_back({fmt::format(
        kColumns, report::percent(times->running, whole),
        report::percent(times->with_gil, whole),
        report::percent(times->gil_wait, whole),
        report::percent(times->blocked, whole), thread.tid, name)});
  }
  return table;
}

bool belongs_on_page(const Row& row, Grouping grouping) {
  if (grouping == Grouping::kOperator) {
    return row.frame.kind == Frame::Kind::kOperator;
  }
  if (grouping != Grouping::kOwnLine) return true;
  // PyTorch's native threads have no Python lines, and their marker would top
  // the table of lines.
  return !row.frame.is_marker(capture::kNoPythonFrames) &&
         (row.self > 0 || row.frame.traits.is_own);
}

std::string why_empty(const View& view, Grouping grouping) {
  const bool of_events = source_of(view.options().metric).has_value();
  if (of_events && view.samples().empty()) {
    return "No such events. They need the agent: pass --inject to load it.";
  }
  if (grouping != Grouping::kOperator) return "No samples.";
  return of_events
             ? "No operators. They need PyTorch, and this release's agent."
             : "No operators. They need PyTorch and native frames.";
}

}  // namespace

analysis::ViewOptions view_for(const Page& page,
                               analysis::ViewOptions options) {
  if (page.grouping == Grouping::kKernel) options.metric = Metric::kGpu;
  if (page.grouping == Grouping::kThread) options.metric = Metric::kWall;
  return options;
}

Table table_of(const View& view, const Page& page,
               const TableOptions& options) {
  if (page.grouping == Grouping::kThread) return thread_table(view);
  const bool all_threads =
      options.parked_threads || !view.options().threads.empty();
  std::vector<Row> rows =
      group(view, all_threads ? view.samples() : without_parked_threads(view),
            page.grouping);
  if (options.by_total) {
    std::ranges::stable_sort(rows, std::greater(), &Row::total);
  }

  const bool of_events = source_of(view.options().metric).has_value();
  const auto columns = [of_events](const auto& self, const auto& total,
                                   const auto& events, std::string_view name) {
    return fmt::format("{:>7} {:>7}{}  {}", self, total,
                       of_events ? fmt::format(" {:>8}", events) : "", name);
  };
  Table table{
      {columns("SELF", "TOTAL", "EVENTS", page.column), Line::Style::kBar},
      {},
      why_empty(view, page.grouping)};
  const std::uint64_t whole = whole_window(view);
  for (const Row& row : rows) {
    if (table.rows.size() == kMaxRows) break;
    if (!belongs_on_page(row, page.grouping)) continue;
    table.rows.push_back({columns(report::percent(row.self, whole),
                                  report::percent(row.total, whole), row.events,
                                  report::describe(row.frame))});
  }
  return table;
}

}  // namespace gpuprof::top
