#include "lib/report/export/selection.h"

#include <fmt/core.h>

#include <set>

namespace gpuprof::report {

using analysis::Metric;

analysis::View with_metric(const analysis::View& view, Metric metric) {
  analysis::ViewOptions options = view.options();
  options.metric = metric;
  return {view.profile(), options};
}

std::vector<bool> counted_cells(const analysis::View& view) {
  std::set<std::pair<const profile::Thread*, const profile::State*>> counted;
  for (const analysis::Sample& sample : view.samples()) {
    counted.emplace(sample.thread, sample.state);
  }
  const profile::Profile& profile = view.profile();
  std::vector<bool> cells;
  cells.reserve(profile.cells.size());
  for (const profile::Cell& cell : profile.cells) {
    cells.push_back(counted.contains(
        {&profile.threads[cell.thread], &profile.states[cell.state]}));
  }
  return cells;
}

std::vector<bool> selected_events(const analysis::View& view) {
  const std::vector<profile::EventCell>& cells = view.profile().events;
  std::vector<bool> selected(cells.size());
  if (cells.empty()) return selected;
  for (const Metric metric : {Metric::kGpu, Metric::kApi, Metric::kNvtx}) {
    const analysis::View weighed = with_metric(view, metric);
    for (const analysis::Sample& sample : weighed.samples()) {
      selected[sample.events - cells.data()] = true;
    }
  }
  return selected;
}

bool weighs_samples(Metric metric) {
  return !source_of(metric) && !is_of_memory(metric);
}

std::string title_of(const profile::Process& process) {
  std::string title;
  if (process.rank) title += fmt::format("rank {}, ", *process.rank);
  if (!process.role.empty() && process.role != "rank") {
    title += process.role + ", ";
  }
  title += fmt::format("pid {}", process.pid);
  if (!process.host.empty()) title += " on " + process.host;
  return title;
}

std::string title_of(const profile::Thread& thread) {
  return fmt::format("{} ({})", thread.name.empty() ? "thread" : thread.name,
                     thread.tid);
}

}  // namespace gpuprof::report
