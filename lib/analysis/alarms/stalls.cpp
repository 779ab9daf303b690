#include "lib/analysis/alarms/stalls.h"

#include <algorithm>

#include "lib/analysis/alarms/training_loop.h"
#include "lib/analysis/time/stalls/standstill.h"
#include "lib/profile/family.h"

namespace gpuprof::analysis {
namespace {

// A checkpoint, say, that keeps a job from its steps for longer is a stall too.
constexpr Nanos kLongestRoutineBreak = 300 * kSecond;
// Where the awaited rank cannot be seen, it may well be saving a checkpoint. If
// it is stuck, its own host tells of that at once.
constexpr Nanos kLongestUnexplainedWait = 120 * kSecond;
// After an exception, until a process that has not exited is taken to hang.
constexpr Nanos kLongestFailedExit = 60 * kSecond;
// Metrics follow an evaluation, and an upload follows a checkpoint.
constexpr Nanos kLeadUp = 2 * kSecond;

// What one thread did while the job made no progress.
struct Pause {
  std::uint32_t thread = 0;
  Standstill standstill;
  bool is_routine = false;
  bool waits_for_ranks = false;
  bool has_left_loop = false;
};

// A new worker's first batch takes longest.
bool has_new_workers(const Evidence& evidence, std::size_t owner, Nanos since) {
  const Profile& profile = evidence.profile();
  for (std::size_t i = 0; i < profile.processes.size(); ++i) {
    const auto& readings = profile.processes[i].usage.readings;
    if (!readings.empty() && readings.front().time >= since &&
        is_worker_of(profile, profile.processes[i], profile.processes[owner])) {
      return true;
    }
  }
  return false;
}

// With no training since.
bool follows_routine_break(const Evidence& evidence,
                           std::span<const Span> spans) {
  for (auto span = spans.rbegin(); span != spans.rend(); ++span) {
    const StackFacts& facts = evidence.facts(*span);
    if (is_routine_break(facts)) return true;
    if (is_training(facts.phase)) break;
  }
  return false;
}

std::optional<Pause> pause_of(const Evidence& evidence, std::uint32_t thread,
                              Nanos from, Nanos to, bool is_open) {
  const auto reaching = evidence.spans(thread, from, to);
  if (reaching.empty() || from >= to) return std::nullopt;
  // Steps that no sample falls into can make one long span.
  std::vector<Span> spans(reaching.begin(), reaching.end());
  spans.front().start = std::max(spans.front().start, from);
  if (!is_open) spans.back().end = std::min(spans.back().end, to);
  const Span longest = *explain(evidence, thread, spans).longest;
  // Progress was last seen a little before the thread came to rest.
  const auto is_there = [&](const Span& span) {
    return evidence.facts(span).place == evidence.facts(longest).place;
  };
  const std::span<const Span> stay(
      std::ranges::find_if(spans, is_there),
      std::find_if(spans.rbegin(), spans.rend(), is_there).base());
  Pause pause{thread, explain(evidence, thread, stay)};
  pause.standstill.longest = nullptr;
  // The capture may leave out the middle of a long one.
  pause.standstill.when = {
      stay.front().start, stay.back().end - stay.front().start,
      stay.back().end == evidence.spans(thread).back().end && is_open};

  pause.is_routine =
      follows_routine_break(
          evidence, evidence.spans(thread, from - kLeadUp, longest.end)) ||
      (pause.standstill.blame.cause == Cause::kDataLoader &&
       has_new_workers(evidence, evidence.profile().threads[thread].process,
                       from - kLeadUp));
  pause.waits_for_ranks = waits_for_ranks(evidence, longest);
  pause.has_left_loop = has_left_training_loop(evidence, thread, longest);
  return pause;
}

// Otherwise the recorder itself stood still, as when its cgroup is frozen.
bool was_sampled(const Alarm& alarm, const Evidence& evidence) {
  constexpr Nanos kLeastSampledTime = 4 * kSecond;
  const Profile& profile = evidence.profile();
  Nanos sampled = 0;
  for (const std::uint32_t thread : evidence.threads(alarm.process)) {
    if (profile.threads[thread].tid != alarm.tid) continue;
    for (const Span& span : evidence.spans(thread, alarm.begin, alarm.end)) {
      sampled +=
          std::min(span.end, alarm.end) - std::max(span.start, alarm.begin);
    }
  }
  return sampled >= kLeastSampledTime;
}

template <typename Predicate>
std::optional<Finding> first_that(std::span<const Finding> findings,
                                  Predicate predicate) {
  const auto found = std::ranges::find_if(findings, predicate);
  return found == findings.end() ? std::nullopt : std::optional(*found);
}

// Of at least half the time between the two.
bool covers(const Finding& finding, Nanos from, Nanos to) {
  const auto* stall = std::get_if<Stall>(&finding.details);
  return stall != nullptr &&
         std::ranges::any_of(stall->occurrences, [&](const auto& one) {
           return std::min(to, one.start + one.duration) -
                      std::max(from, one.start) >=
                  (to - from) / 2;
         });
}

// Without steps to go by, only what any capture would call a fault counts.
Explanation without_training(const Evidence& evidence,
                             std::span<const LoopPhases> loops,
                             const Alarm& alarm,
                             std::span<const Finding> findings,
                             const std::optional<Finding>& hang) {
  // Ranks that have yet to run a model are starting up.
  if (hang) {
    return {hang, loops.empty() || alarm.duration < kLongestUnexplainedWait};
  }
  auto stall = first_that(findings, [&](const Finding& finding) {
    return finding.process == &evidence.profile().processes[alarm.process] &&
           covers(finding, alarm.begin, alarm.end);
  });
  const bool is_starting = stall && stall->process->pytorch && loops.empty() &&
                           !std::get<Stall>(stall->details).blocks_event_loop;
  return {stall, !stall || is_starting};
}

bool is_harmless(std::span<const Pause> pauses, const Alarm& alarm,
                 const std::optional<Finding>& hang) {
  const auto compiles = [](const Pause& pause) {
    return pause.standstill.blame.cause == Cause::kCompile;
  };
  if (std::ranges::all_of(pauses, &Pause::has_left_loop) ||
      std::ranges::any_of(pauses, compiles)) {
    return true;
  }
  if (std::ranges::any_of(pauses, &Pause::is_routine)) {
    return alarm.duration < kLongestRoutineBreak;
  }
  const bool has_culprit =
      (hang &&
       std::get<Hang>(hang->details).shape == Hang::Shape::kSomeAreStuck) ||
      std::ranges::any_of(pauses, [](const Pause& pause) {
        return !pause.waits_for_ranks || pause.has_left_loop;
      });
  return !has_culprit && alarm.duration < kLongestUnexplainedWait;
}

}  // namespace

Explanation explain_stall(const Evidence& evidence,
                          std::span<const LoopPhases> loops, const Alarm& alarm,
                          std::span<const Finding> findings) {
  const Profile& profile = evidence.profile();
  // A hang is judged by the capture's end, so it tells of no earlier stall.
  const bool lasts =
      alarm.is_open || profile.recording.exits.contains(alarm.process);
  // An idle process has not stood still for another's deadlock, which has an
  // alarm of its own.
  const Process& process = profile.processes[alarm.process];
  const auto deadlock = first_that(findings, [&](const Finding& finding) {
    const auto* details = std::get_if<Deadlock>(&finding.details);
    return details != nullptr && (alarm.trains || finding.process == &process ||
                                  details->stuck.pid == process.pid);
  });
  if (deadlock && lasts) {
    return {deadlock, std::get<Deadlock>(deadlock->details).crash != nullptr &&
                          alarm.duration < kLongestFailedExit};
  }
  if (alarm.tid == 0) return {.is_harmless = true};
  const auto hang =
      lasts ? first_that(findings, &Finding::is<Hang>) : std::nullopt;
  if (!alarm.trains) {
    return without_training(evidence, loops, alarm, findings, hang);
  }

  std::vector<Pause> pauses;
  for (const std::uint32_t thread : threads_behind(alarm, evidence, loops)) {
    const Nanos shift = shift_between(alarm, thread, evidence);
    if (const auto pause = pause_of(evidence, thread, alarm.begin + shift,
                                    alarm.end + shift, alarm.is_open)) {
      pauses.push_back(*pause);
    }
  }
  if (pauses.empty() || !was_sampled(alarm, evidence)) {
    return {.is_harmless = true};
  }
  const bool harmless = is_harmless(pauses, alarm, hang);
  if (hang) return {hang, harmless};

  const Pause& culprit =
      *std::ranges::min_element(pauses, {}, &Pause::waits_for_ranks);
  Finding finding =
      findings_by_line(evidence, culprit.thread, {&culprit.standstill, 1},
                       {.step = alarm.usual_step})
          .front();
  // One that is there has the line's other stalls too.
  if (auto known = first_that(findings, [&](const Finding& one) {
        return one.is<Stall>() && one.process == finding.process &&
               one.place == finding.place &&
               std::get<Stall>(one.details).occurrences.size() > 1;
      })) {
    std::get<Stall>(known->details).step = alarm.usual_step;
    finding = std::move(*known);
  }
  return {finding, harmless};
}

}  // namespace gpuprof::analysis
