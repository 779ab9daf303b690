#include "lib/analysis/query/threads.h"

#include <algorithm>
#include <map>

#include "lib/analysis/query/phases.h"
#include "lib/control/agent_endpoint.h"
#include "lib/frameworks/names.h"
#include "lib/profile/family.h"

namespace gpuprof::analysis {
namespace {

struct ThreadUse {
  std::uint64_t all = 0;
  std::uint64_t active = 0;  // Running, or waiting for the GIL.
  std::vector<const Sample*> samples = {};
};

// The user's own lines at which the thread spent more than a moment.
std::size_t own_line_count(const View& view, const ThreadUse& use) {
  std::map<const Frame*, std::uint64_t> times;
  for (const Sample* sample : use.samples) {
    times[view.stacks().innermost(sample->stack, [](const Frame& frame) {
      return frame.traits.is_own;
    })] += sample->value;
  }
  return std::ranges::count_if(times, [&](const auto& entry) {
    return entry.first != nullptr && entry.second > use.all / 100;
  });
}

}  // namespace

ThreadSet idle_threads(const View& view) {
  const Metric metric = view.options().metric;
  if (!view.options().threads.empty() ||
      (metric != Metric::kWall && metric != Metric::kSamples)) {
    return {};
  }
  std::map<const Thread*, ThreadUse> uses;
  for (const Sample& sample : view.samples()) {
    ThreadUse& use = uses[sample.thread];
    use.all += sample.value;
    use.samples.push_back(&sample);
    if (sample.state->activity != Activity::kBlocked &&
        sample.thread->name != control::kAgentThreadName) {
      use.active += sample.value;
    }
  }
  // Where nothing works, the waits of the user's code are what there is to see.
  const bool some_work = std::ranges::any_of(uses, [](const auto& entry) {
    return entry.second.active > entry.second.all / 5;
  });
  ThreadSet idle;
  for (const auto& [thread, use] : uses) {
    if (use.active > use.all / 50) continue;
    const Process& process = view.process_of(*thread);
    const bool leads = thread->tid == process.pid && !is_helper(process);
    const std::size_t lines = own_line_count(view, use);
    if (!leads && (lines == 0 || (lines == 1 && some_work))) {
      idle.insert(thread);
    }
  }
  return idle.size() == uses.size() ? ThreadSet() : idle;
}

ThreadSet loop_threads(const View& view) {
  const StackFold<Phase> phases = phases_of(view.stacks());
  ThreadSet all;
  ThreadSet loops;
  for (const Sample& sample : view.samples()) {
    all.insert(sample.thread);
    const Phase phase = phases[sample.stack];
    if (phase != Phase::kOther && phase != Phase::kLogging &&
        !is_helper(view.process_of(*sample.thread)) &&
        !sample.thread->name.starts_with(frameworks::kAutogradThread)) {
      loops.insert(sample.thread);
    }
  }
  const Metric metric = view.options().metric;
  if (!view.options().threads.empty() || source_of(metric) ||
      is_of_memory(metric)) {
    return all;
  }
  if (!loops.empty()) return loops;
  for (const Thread* thread : idle_threads(view)) all.erase(thread);
  return all;
}

}  // namespace gpuprof::analysis
