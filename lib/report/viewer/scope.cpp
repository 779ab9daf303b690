#include "lib/report/viewer/scope.h"

#include <algorithm>

#include "lib/capture/markers.h"

namespace gpuprof::report::viewer {

using analysis::Metric;
using profile::kEmptyStack;
using profile::StackId;

Scope::Scope(const analysis::View& view) : view_(view) {
  const profile::StackTree& stacks = view.stacks();
  for (StackId id = 1; id < stacks.size(); ++id) {
    if (stacks.caller(id) == kEmptyStack &&
        stacks.top(id).is_marker(capture::kNoPythonFrames)) {
      no_python_ = id;
    }
  }
  select_threads();
  find_horizon();
}

StackId Scope::stack(StackId recorded) const {
  const StackId shown = view_.shown_stack(recorded);
  return shown == kEmptyStack ? no_python_ : shown;
}

void Scope::select_threads() {
  analysis::ViewOptions options = view_.options();
  const bool all =
      options.threads.empty() && options.ranks.empty() && options.pids.empty();
  threads_.assign(profile().threads.size(), all);
  processes_.assign(profile().processes.size(), all);
  if (all) return;
  // A view tells its threads only by their samples, which vary with the metric.
  for (const Metric metric : {Metric::kWall, Metric::kGpu, Metric::kApi,
                              Metric::kNvtx, Metric::kAlloc, Metric::kLive}) {
    options.metric = metric;
    const analysis::View weighed(profile(), options);
    for (const analysis::Sample& sample : weighed.samples()) {
      threads_[sample.thread - profile().threads.data()] = true;
      processes_[sample.thread->process] = true;
    }
  }
}

void Scope::find_horizon() {
  const profile::Timeline& timeline = profile().timeline;
  const auto for_each_start = [&](const auto& visit) {
    for (std::size_t thread = 0; thread < timeline.spans.size(); ++thread) {
      if (!has_thread(thread)) continue;
      for (const auto& span : timeline.spans[thread]) visit(span.start);
    }
    for (const profile::Event& event : timeline.events) {
      if (has_thread(profile().events[event.cell].thread)) visit(event.start);
    }
    const profile::Distributed& distributed = profile().distributed;
    for (const profile::Collective& collective : distributed.collectives) {
      if (has_thread(distributed.cells[collective.cell].thread)) {
        visit(collective.start);
      }
    }
    for (const profile::MemoryPool* pool : view_.pools()) {
      for (const profile::MemoryEvent& event : pool->events) visit(event.time);
    }
  };
  std::size_t count = 0;
  for_each_start([&](Nanos) { ++count; });
  if (count <= kMaxTimelineItems) return;

  std::vector<Nanos> starts;
  starts.reserve(count);
  for_each_start([&](Nanos start) { starts.push_back(start); });
  const auto first_left_out = starts.begin() + kMaxTimelineItems;
  std::nth_element(starts.begin(), first_left_out, starts.end());
  horizon_ = *first_left_out;
}

}  // namespace gpuprof::report::viewer
