#include "lib/analysis/deadlocks/deadlocks.h"

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>

#include "lib/analysis/deadlocks/causes.h"
#include "lib/profile/family.h"

namespace gpuprof::analysis {
namespace {

// A job that is interrupted moves once more, as it exits.
constexpr Nanos kLongestExit = 2 * kSecond;
constexpr Nanos kMinRatioToExit = 3;
// A process waits if its main thread runs for less than this share of the time.
constexpr double kMaxShareRunning = 0.1;
constexpr std::size_t kMaxDeadlocks = 4;

// The first that ends at or after `time`, or else the end.
auto span_at(std::span<const Span> spans, Nanos time) {
  return std::ranges::lower_bound(spans, time, {}, &Span::end);
}

// By thread. A dump has no timeline, and one cell for each.
std::vector<StackId> stacks_at(const Evidence& evidence,
                               const WaitSurvey& survey,
                               std::vector<StackId> stacks) {
  for (const SurveyedProcess& process : survey.processes) {
    for (const SurveyedThread& wait : process.threads) {
      if (!wait.thread) continue;
      const auto spans = evidence.spans(*wait.thread);
      if (const auto span = span_at(spans, survey.time); span != spans.end()) {
        stacks[*wait.thread] = evidence.profile().cells[span->cell].stack;
      }
    }
  }
  return stacks;
}

// From when to when the thread stayed in the wait. Empty if it then went on,
// which a signal can make it do.
std::optional<std::pair<Nanos, Nanos>> stay_of(const Evidence& evidence,
                                               const SurveyedThread& wait,
                                               Nanos time) {
  const auto spans = evidence.spans(*wait.thread);
  const auto first = span_at(spans, time);
  if (first == spans.end()) return std::nullopt;
  const auto next = std::find_if(first, spans.end(), [&](const Span& span) {
    return span.cell != first->cell;
  });
  const Nanos start = std::max(spans.front().start, time - wait.asleep);
  const Nanos end = std::prev(next)->end;
  if (end <= start ||
      spans.back().end - end >
          std::min(kLongestExit, (end - start) / kMinRatioToExit)) {
    return std::nullopt;
  }
  return std::pair(start, end);
}

bool waits_since(const Evidence& evidence, const Process& process,
                 Nanos start) {
  const Profile& profile = evidence.profile();
  Nanos running = 0;
  Nanos all = 0;
  for (const std::uint32_t thread :
       evidence.threads(&process - profile.processes.data())) {
    if (profile.threads[thread].tid != process.pid) continue;
    for (const Span& span : evidence.spans(thread)) {
      const Nanos time =
          std::max<Nanos>(0, span.end - std::max(span.start, start));
      all += time;
      const State& state = profile.states[profile.cells[span.cell].state];
      if (state.activity == Activity::kRunning) running += time;
    }
  }
  return to_seconds(running) <= kMaxShareRunning * to_seconds(all);
}

class DeadlockFinder {
 public:
  explicit DeadlockFinder(const Evidence& evidence);

  // Returns whether the survey shows any.
  bool add(const Capture& capture, const WaitSurvey& survey);
  Deadlocks finish() && { return std::move(found_); }

 private:
  const Process& process_of(const Waiter& waiter) const {
    return profile_.processes[profile_.threads[*waiter.wait->thread].process];
  }
  void note_hung(const Process* process, Nanos since);
  void add_finding(Finding finding);

  const Evidence& evidence_;
  const Profile& profile_;
  std::vector<StackId> dumped_stacks_;
  Deadlocks found_;
  std::set<std::pair<std::size_t, const Process*>> counted_;  // By finding.
};

DeadlockFinder::DeadlockFinder(const Evidence& evidence)
    : evidence_(evidence),
      profile_(evidence.profile()),
      dumped_stacks_(profile_.threads.size(), kEmptyStack) {
  for (const Cell& cell : profile_.cells) {
    if (cell.time_ns == 0) dumped_stacks_[cell.thread] = cell.stack;
  }
}

void DeadlockFinder::note_hung(const Process* process, Nanos since) {
  while (process != nullptr && !found_.hung.contains(process) &&
         waits_since(evidence_, *process, since)) {
    found_.hung.insert(process);
    process = parent_of(profile_, *process);
  }
}

// The workers of a pool mostly hang alike, so the first stands for the rest.
void DeadlockFinder::add_finding(Finding finding) {
  const auto identity = [](const Finding& one) {
    return std::tuple(std::get<Deadlock>(one.details).shape, one.file(),
                      one.line());
  };
  std::vector<Finding>& findings = found_.findings;
  const auto same = std::ranges::find(findings, identity(finding), identity);
  if (!counted_.emplace(same - findings.begin(), finding.process).second) {
    return;
  }
  if (same != findings.end()) {
    ++same->other_processes;
  } else if (findings.size() < kMaxDeadlocks) {
    findings.push_back(std::move(finding));
  }
}

bool DeadlockFinder::add(const Capture& capture, const WaitSurvey& survey) {
  WaitGraph graph(evidence_, survey,
                  stacks_at(evidence_, survey, dumped_stacks_));
  bool has_any = false;
  for (DeadlockCause& cause : deadlock_causes(evidence_, graph)) {
    const SurveyedThread& wait = *cause.blamed->wait;
    const Process& process = process_of(*cause.blamed);
    Finding finding{.details = std::move(cause.deadlock),
                    .place = cause.place,
                    .process = &process};
    if (capture.duration > 0) {
      const auto stay = stay_of(evidence_, wait, survey.time);
      if (!stay) continue;
      for (const Span& span : evidence_.spans(*wait.thread)) {
        finding.whole += span.end - span.start;
      }
      finding.time = stay->first;
      finding.lost = std::min(stay->second - stay->first, finding.whole);
    }
    has_any = true;
    note_hung(&process, finding.time.value_or(0));
    if (evidence_.view().is_selected(process)) add_finding(std::move(finding));
  }
  for (const Waiter& waiter : graph.waiters()) {
    if (has_any && waiter.is_main() && waiter.is_stuck && waiter.wait->thread &&
        graph.is_explained(waiter)) {
      note_hung(&process_of(waiter), survey.time - waiter.wait->asleep);
    }
  }
  return has_any;
}

}  // namespace

Deadlocks find_deadlocks(const Evidence& evidence) {
  std::optional<DeadlockFinder> finder;
  for (const Capture& capture : evidence.profile().captures) {
    for (std::size_t i = capture.wait_surveys.size(); i-- > 0;) {
      if (!finder) finder.emplace(evidence);
      if (finder->add(capture, capture.wait_surveys[i])) break;
    }
  }
  return finder ? std::move(*finder).finish() : Deadlocks();
}

}  // namespace gpuprof::analysis
