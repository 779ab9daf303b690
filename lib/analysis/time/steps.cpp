#include "lib/analysis/time/steps.h"

#include <set>
#include <utility>

#include "lib/analysis/time/counted/step_periods.h"
#include "lib/analysis/time/steps/by_optimizer.h"
#include "lib/analysis/time/steps/slow_steps.h"
#include "lib/profile/code/python_blocks.h"
#include "lib/profile/family.h"

namespace gpuprof::analysis {
namespace {

// No steps were found, yet the optimizer or the step function was entered this
// often: then the steps are too short for the samples, rather than absent.
constexpr std::size_t kMinEntriesOfShortSteps = 3;
// And they came at least once in so many samples.
constexpr std::size_t kMostSamplesOfAShortStep = 12;

std::vector<Step> whole(std::span<const Episode> episodes) {
  std::vector<Step> steps;
  for (const Episode& episode : episodes) {
    if (episode.ended && episode.samples_before > 0) {
      steps.push_back({episode.start, episode.end});
    }
  }
  return steps;
}

bool is_named(const Frame& frame, const std::string& name) {
  if (frame.kind == Frame::Kind::kModule) return false;
  return frame.name == name || frame.qualified_name == name ||
         frame.qualified_name.ends_with("." + name);
}

class StepFinder {
 public:
  explicit StepFinder(const Evidence& evidence);

  std::optional<Steps> of_process(std::size_t process) const;

 private:
  bool marks_step(StackId stack) const {
    return lines_.empty() ? evidence_.facts(stack).in_optimizer
                          : lines_[stack] >= 0;
  }
  std::size_t restarts_in(const Observations& seen) const;
  void explain_lack_of_steps(const Observations& seen, Steps& result) const;
  std::optional<Steps> recorded_steps(std::size_t process) const;
  Observations samples_of(std::uint32_t thread) const;
  Observations launches_of(std::uint32_t thread) const;
  Observations operators_of(std::uint32_t thread) const;
  bool is_optimizer_range(StackId stack) const {
    return profile_.stacks.top(stack).traits.landmark ==
           frameworks::Landmark::kOptimizerStep;
  }
  std::vector<Step> by_function(const Observations& seen) const;
  std::vector<Step> marked_steps(std::uint32_t thread) const;
  std::vector<Step> find(const Observations& seen) const {
    return lines_.empty() ? steps_by_optimizer(evidence_, seen)
                          : by_function(seen);
  }

  const Evidence& evidence_;
  const Profile& profile_;
  // By stack, with --step-function: its line, or -1 outside it.
  std::vector<int> lines_;
  std::string_view step_file_;
  std::map<std::uint32_t, std::uint64_t> marked_time_;  // By thread.
  std::map<std::uint32_t, std::vector<Sighting>>
      launches_;  // Of those threads.
};

StepFinder::StepFinder(const Evidence& evidence)
    : evidence_(evidence), profile_(evidence.profile()) {
  const StackTree& stacks = profile_.stacks;
  if (const std::string& name = evidence.view().options().step_function;
      !name.empty()) {
    lines_.assign(stacks.size(), -1);
    for (StackId id = 1; id < stacks.size(); ++id) {
      const int outer = lines_[stacks.caller(id)];
      lines_[id] =
          outer < 0 && !stacks.top(id).inlined && is_named(stacks.top(id), name)
              ? std::max(0, stacks.top(id).line)
              : outer;
      if (outer < 0 && lines_[id] >= 0) step_file_ = stacks.top(id).file;
    }
  }
  for (const Cell& cell : profile_.cells) {
    // An optimizer may be too quick to be seen at all.
    const bool is_backward =
        lines_.empty() && evidence_.facts(cell.stack).in_backward;
    if (marks_step(cell.stack) || is_backward) {
      marked_time_[cell.thread] += cell.time_ns;
    }
  }
  for (const OperatorCell& cell : profile_.operators) {
    if (lines_.empty() && is_optimizer_range(cell.stack)) {
      marked_time_[cell.thread] += cell.time_ns;
    }
  }
  const auto is_launch = [this](const EventCell& cell) {
    return profile_.event_types[cell.type].kind == EventType::Kind::kLaunch &&
           !evidence_.facts(cell.stack).partial;
  };
  for (const EventCell& cell : profile_.events) {
    if (!is_launch(cell) || !marks_step(cell.stack)) continue;
    marked_time_[cell.thread] += cell.time_ns;
    launches_[cell.thread];
  }
  if (launches_.empty()) return;
  for (const Event& event : profile_.timeline.events) {
    const EventCell& cell = profile_.events[event.cell];
    const auto sightings = launches_.find(cell.thread);
    if (sightings == launches_.end() || !is_launch(cell)) continue;
    sightings->second.push_back({event.start, event.end(), cell.stack, 1});
  }
  for (auto& [thread, sightings] : launches_) {
    sort_by(sightings, &Sighting::start);
  }
}

Observations StepFinder::samples_of(std::uint32_t thread) const {
  const Capture& capture = evidence_.capture_of(thread);
  Observations seen{{}, capture.is_trace};
  Nanos last_end = 0;
  for (const Span& span : evidence_.spans(thread)) {
    // In a trace, the thread was in no recorded call then.
    if (capture.is_trace && span.start > last_end) {
      seen.sightings.push_back({last_end, span.start, kEmptyStack, 1});
    }
    last_end = span.end;
    const StackId stack = profile_.cells[span.cell].stack;
    if (evidence_.facts(stack).partial && !marks_step(stack)) continue;
    const auto ticks = ticks_between(capture, span.start, span.end);
    seen.sightings.push_back(
        {span.start, span.end, stack, std::max<std::uint32_t>(1, ticks)});
  }
  return seen;
}

Observations StepFinder::launches_of(std::uint32_t thread) const {
  const auto found = launches_.find(thread);
  const Process& process = profile_.processes[profile_.threads[thread].process];
  if (found == launches_.end() || process.dropped.host > 0 ||
      evidence_.capture_of(thread).is_trace) {
    return {};
  }
  return {found->second, true};
}

// The nodes of backward, and the instants at which the optimizer returned. It
// may run the whole step as its closure, and call another optimizer.
Observations StepFinder::operators_of(std::uint32_t thread) const {
  const Process& process = profile_.processes[profile_.threads[thread].process];
  if (!lines_.empty() || process.dropped.host > 0) return {};
  Observations seen{{}, true};
  std::vector<Event> calls;
  for (const Event& event : profile_.timeline.operators) {
    const OperatorCell& cell = profile_.operators[event.cell];
    if (cell.thread != thread) continue;
    if (is_optimizer_range(cell.stack)) {
      calls.push_back(event);
    } else if (profile_.stacks.top(cell.stack).traits.landmark ==
               frameworks::Landmark::kAutogradNode) {
      seen.sightings.push_back({event.start, event.end(), cell.stack, 1});
    }
  }
  sort_by(calls, &Event::start);
  Nanos end = 0;
  for (const Event& call : calls) {
    if (call.end() <= end) continue;
    end = call.end();
    seen.sightings.push_back(
        {end, end, profile_.operators[call.cell].stack, 1});
    seen.sightings.push_back({end, end, kEmptyStack, 1});
  }
  std::ranges::stable_sort(seen.sightings, {}, &Sighting::start);
  return seen;
}

// As torch.profiler marks them.
std::vector<Step> StepFinder::marked_steps(std::uint32_t thread) const {
  std::vector<Step> steps;
  const Frame* last = nullptr;
  for (const Span& span : evidence_.spans(thread)) {
    const Frame* mark = evidence_.facts(span).step_mark;
    if (mark == nullptr) continue;
    if (std::exchange(last, mark) != mark) steps.push_back({span.start});
    steps.back().end = span.end;
  }
  return steps;
}

// How often the step function went back to an earlier line, other than in a
// loop of its own that its source shows. Each time is a new call, or may be.
std::size_t StepFinder::restarts_in(const Observations& seen) const {
  std::map<int, std::size_t> by_line;
  int last = -1;
  for (const Sighting& sighting : seen.sightings) {
    const int line = lines_[sighting.stack];
    if (line >= 0 && line < last) ++by_line[line];
    last = line;
  }
  std::size_t restarts = 0;
  for (const auto& [line, count] : by_line) {
    if (enclosing_loops(profile_, step_file_, line).headers.empty()) {
      restarts += count;
    }
  }
  return restarts;
}

std::vector<Step> StepFinder::by_function(const Observations& seen) const {
  const auto calls = find_episodes(
      seen.sightings, [this](StackId stack) { return marks_step(stack); });
  const bool sees_every_return =
      !seen.is_exact || seen.sightings.front().stack == kEmptyStack;
  // In a tight loop the thread is hardly ever seen between two calls, but it is
  // seen to return to the function's first lines.
  std::set<int> lines;
  for (const Sighting& sighting : seen.sightings) {
    if (marks_step(sighting.stack)) lines.insert(lines_[sighting.stack]);
  }
  // Something rare, such as logging, may part long runs of calls that no sample
  // falls between. A statement of several lines goes back once or twice too.
  const std::size_t restarts = seen.is_exact ? 0 : restarts_in(seen);
  const auto is_each_call = [&](const std::vector<Episode>& episodes) {
    return seen.resolves(episodes) && restarts <= 3 * episodes.size();
  };
  if (is_each_call(calls) && (sees_every_return || lines.size() == 1)) {
    return whole(calls);
  }
  for (const int last_line : lines) {
    const auto openings = find_episodes(seen.sightings, [&](StackId stack) {
      return marks_step(stack) && lines_[stack] <= last_line;
    });
    if (is_each_call(openings)) return between(openings, false);
  }
  return {};
}

std::optional<Steps> StepFinder::recorded_steps(std::size_t process) const {
  const Process& record = profile_.processes[process];
  const CountedSteps& counted = profile_.captures[record.capture].steps;
  const TimeRange& range = evidence_.view().options().range;
  for (const std::uint32_t thread : evidence_.threads(process)) {
    if (counted.times.empty() || profile_.threads[thread].tid != counted.tid ||
        (!lines_.empty() &&
         counted.function != evidence_.view().options().step_function)) {
      continue;
    }
    Steps result{.thread = thread, .sampled = counted.sampled};
    for (const auto& [start, end] : counted.times) {
      if (start >= range.from && end <= range.to) {
        result.steps.push_back({start, end});
      }
    }
    return result;
  }
  return std::nullopt;
}

void StepFinder::explain_lack_of_steps(const Observations& seen,
                                       Steps& result) const {
  std::size_t entries = find_episodes(seen.sightings, [this](StackId stack) {
                          return marks_step(stack);
                        }).size();
  if (lines_.empty()) {
    const std::vector<Episode> passes = backward_passes(evidence_, seen);
    if (const std::vector<Step> times = between(passes, true);
        are_resolved(passes) && !times.empty()) {
      result.passes = times.size();
      result.median_pass = median_of(times);
      return;
    }
    entries = std::max(entries, passes.size());
  } else {
    entries = std::max(entries, restarts_in(seen));
  }
  if (entries < kMinEntriesOfShortSteps) return;
  // Without the pauses between steps.
  std::size_t samples = 0;
  for (const Sighting& sighting : seen.sightings) {
    const Phase phase = evidence_.facts(sighting.stack).phase;
    if (lines_.empty()
            ? phase != Phase::kEvaluation && phase != Phase::kCheckpoint &&
                  sighting.end - sighting.start < kSecond
            : marks_step(sighting.stack)) {
      samples += sighting.samples;
    }
  }
  result.too_short = samples <= entries * kMostSamplesOfAShortStep;
  result.is_unclear = !result.too_short;
}

std::optional<Steps> StepFinder::of_process(std::size_t process) const {
  if (auto recorded = recorded_steps(process)) return recorded;
  std::map<std::uint32_t, std::uint64_t> candidates;
  for (const std::uint32_t thread : evidence_.threads(process)) {
    if (lines_.empty() && evidence_.capture_of(thread).is_trace) {
      if (auto marked = marked_steps(thread); !marked.empty()) {
        return Steps{thread, std::move(marked)};
      }
    }
    if (const auto found = marked_time_.find(thread);
        found != marked_time_.end()) {
      candidates.insert(*found);
    }
  }
  // A counter tells of steps that no sample fell into.
  if (candidates.empty() && profile_.recording.step_counts.contains(process) &&
      !evidence_.threads(process).empty()) {
    return Steps{evidence_.threads(process).front()};
  }
  if (candidates.empty()) return std::nullopt;

  Steps result{largest(candidates).first};
  if (const Observations launches = launches_of(result.thread);
      launches.is_exact) {
    result.steps = find(launches);
    if (!result.steps.empty()) return result;
  }
  if (const Observations operators = operators_of(result.thread);
      !operators.sightings.empty()) {
    result.steps = steps_by_optimizer(evidence_, operators);
    if (!result.steps.empty()) return result;
  }
  const Observations samples = samples_of(result.thread);
  if (samples.sightings.empty()) return result;
  result.steps = find(samples);
  result.sampled = !samples.is_exact;
  if (result.steps.empty() && result.sampled) {
    explain_lack_of_steps(samples, result);
  }
  return result;
}

void add_counted_steps(const Profile& profile, std::size_t process,
                       Steps& result) {
  const auto found = profile.recording.step_counts.find(process);
  if (found == profile.recording.step_counts.end()) return;
  const std::vector<StepPeriod> periods = periods_of(found->second);
  if (periods.empty()) return;
  for (const StepCount& count : found->second) result.counted += count.steps;
  result.counted_median = step_quantile(periods, 0.5);
}

}  // namespace

std::vector<Steps> find_steps(const Evidence& evidence) {
  const StepFinder finder(evidence);
  const std::vector<Process>& processes = evidence.profile().processes;
  std::vector<Steps> all;
  for (std::size_t process = 0; process < processes.size(); ++process) {
    if (!evidence.view().is_selected(processes[process]) ||
        is_helper(processes[process])) {
      continue;
    }
    if (auto steps = finder.of_process(process)) {
      find_slow_steps(evidence, all.emplace_back(std::move(*steps)));
      add_counted_steps(evidence.profile(), process, all.back());
    }
  }
  return all;
}

}  // namespace gpuprof::analysis
