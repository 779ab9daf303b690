#include "lib/analysis/time/stalls/loop_stalls.h"

#include <array>
#include <functional>
#include <utility>

#include "lib/analysis/time/counted/step_periods.h"
#include "lib/analysis/time/stalls/standstill.h"
#include "lib/analysis/time/stalls/stays.h"

namespace gpuprof::analysis {
namespace {

constexpr Nanos kShortestStall = 200 * kMillisecond;
// Without a model's phases, less tells a stall from the program's plain work.
constexpr Nanos kShortestPlainWait = 500 * kMillisecond;
constexpr Nanos kShortestPlainWork = kSecond;
constexpr Nanos kShortestUnfinishedStall = 2 * kSecond;
constexpr std::ptrdiff_t kMinStallSamples = 5;
constexpr std::uint32_t kMinVisitsOfARoutine = 3;
// Each costs a pass over the thread's spans.
constexpr std::size_t kMaxLinesJudged = 100;

Nanos total_of(std::span<const LineStay> stays) {
  Nanos total = 0;
  for (const LineStay& stay : stays) total += stay.duration;
  return total;
}

// What a thread did outside the long stays at one line.
struct Routine {
  Nanos time = 0;
  std::vector<std::uint32_t> visits;  // By Python stack.
  std::uint32_t most_visits = 0;
  std::uint32_t passes = 0;  // Backward.
};

class StallFinder {
 public:
  StallFinder(const Evidence& evidence, std::uint32_t thread, Nanos step)
      : evidence_(evidence),
        thread_(thread),
        step_(step),
        spans_(evidence.spans(thread)),
        stays_(find_stays(evidence, thread, kShortestStall)) {}

  std::vector<Standstill> find();

 private:
  std::span<const Span> spans_of(const LineStay& stay) const {
    return spans_.subspan(stay.first, stay.end - stay.first);
  }
  Routine routine_outside(std::span<const LineStay> stays) const;
  bool makes_progress(const LineStay& stay, const Routine& routine) const;
  bool is_resumed(const LineStay& stay) const;
  bool is_told_otherwise(const Standstill& standstill) const;
  bool may_await_work(const Standstill& standstill) const;
  bool stalls_training(const Standstill& standstill,
                       std::span<const LineStay> stays,
                       const Routine& routine) const;
  bool stalls_plain_loop(const Standstill& standstill,
                         std::span<const LineStay> stays,
                         const Routine& routine) const;

  const Evidence& evidence_;
  std::uint32_t thread_;
  Nanos step_;
  std::span<const Span> spans_;
  LineStays stays_;
};

Routine StallFinder::routine_outside(std::span<const LineStay> stays) const {
  Routine routine{.visits = std::vector<std::uint32_t>(stays_.stack_count)};
  bool was_in_backward = false;
  auto next = stays.begin();
  for (std::size_t i = 0; i < spans_.size(); ++i) {
    if (next != stays.end() && i == next->first) {
      i = next++->end - 1;
      was_in_backward = false;
      continue;
    }
    routine.time += spans_[i].end - spans_[i].start;
    if (i == 0 || stays_.stacks[i] != stays_.stacks[i - 1]) {
      routine.most_visits =
          std::max(routine.most_visits, ++routine.visits[stays_.stacks[i]]);
    }
    const bool in_backward =
        evidence_.facts(spans_[i]).phase == Phase::kBackward;
    if (!std::exchange(was_in_backward, in_backward) && in_backward) {
      ++routine.passes;
    }
  }
  return routine;
}

// Whether the usual work, or a model, goes on within the stay.
bool StallFinder::makes_progress(const LineStay& stay,
                                 const Routine& routine) const {
  const Profile& profile = evidence_.profile();
  if (made_steps(profile, profile.threads[thread_].process,
                 spans_[stay.first].start, spans_[stay.end - 1].end)) {
    return true;
  }
  std::uint32_t visits = 0;
  for (std::size_t i = stay.first + 1; i < stay.end; ++i) {
    if (stays_.stacks[i] == stays_.stacks[i - 1]) continue;
    visits += evidence_.facts(spans_[i]).runs_model() ||
              routine.visits[stays_.stacks[i]] >= kMinVisitsOfARoutine;
  }
  return visits > kMinVisitsOfARoutine + stay.duration / kSecond;
}

// Whether the thread comes back to a line that it was at before. Otherwise the
// stay is one stage of a program that goes on to the next.
bool StallFinder::is_resumed(const LineStay& stay) const {
  constexpr std::size_t kSpansCompared = 200;
  std::vector<std::uint32_t> before(
      stays_.stacks.begin() +
          static_cast<std::ptrdiff_t>(stay.first -
                                      std::min(stay.first, kSpansCompared)),
      stays_.stacks.begin() + static_cast<std::ptrdiff_t>(stay.first));
  std::ranges::sort(before);
  const auto after = std::span(stays_.stacks).subspan(stay.end);
  return std::ranges::any_of(
      after.first(std::min(after.size(), kSpansCompared)),
      [&](std::uint32_t stack) {
        return std::ranges::binary_search(before, stack);
      });
}

// These have findings of their own, or are no fault of this thread's.
bool StallFinder::is_told_otherwise(const Standstill& standstill) const {
  const StackFacts& facts = evidence_.facts(*standstill.longest);
  const Wait& wait =
      evidence_.wait(evidence_.profile().cells[standstill.longest->cell].stack);
  return standstill.blame.cause == Cause::kImport ||
         standstill.blame.cause == Cause::kCompile ||
         facts.phase == Phase::kEvaluation ||
         facts.phase == Phase::kCheckpoint || facts.in_event_loop ||
         wait.holds(standstill.state->activity) ||
         // Without native frames, a wait for the GPU looks like running code.
         (!wait.has_native && !standstill.is_held_up() &&
          evidence_.view()
              .process_of(evidence_.profile().threads[thread_])
              .cuda);
}

bool StallFinder::stalls_training(const Standstill& standstill,
                                  std::span<const LineStay> stays,
                                  const Routine& routine) const {
  const Nanos duration = standstill.when.duration;
  if (step_ > 0 && stays.size() <= routine.passes / 2 + 1) {
    return duration >= 2 * step_;
  }
  // What comes with every step is a slow line, and no stall.
  if (routine.passes >= 2 * stays.size() + 1) {
    return duration >= 3 * routine.time / routine.passes;
  }
  return false;
}

// A lull in a server's requests is no stall. A line that reads for itself may
// be taking them from a socket or the standard input.
bool StallFinder::may_await_work(const Standstill& standstill) const {
  constexpr auto kReads = std::to_array<std::string_view>(
      {"read", "recvfrom", "recvmsg", "poll", "ppoll", "pselect6", "epoll_wait",
       "epoll_pwait"});
  const StackId python =
      evidence_.wait(evidence_.profile().cells[standstill.longest->cell].stack)
          .python;
  return standstill.blame.cause == Cause::kPython &&
         (evidence_.facts(*standstill.longest).awaits_work ||
          (std::ranges::count(kReads, standstill.state->syscall) > 0 &&
           (python == kEmptyStack ||
            evidence_.profile().stacks.top(python).traits.is_own)));
}

bool StallFinder::stalls_plain_loop(const Standstill& standstill,
                                    std::span<const LineStay> stays,
                                    const Routine& routine) const {
  const Nanos duration = standstill.when.duration;
  const double share =
      to_seconds(total_of(stays)) / to_seconds(total_of(stays) + routine.time);
  if (may_await_work(standstill)) return false;
  const bool goes_round =
      routine.most_visits > stays.size() + kMinVisitsOfARoutine &&
      duration >= 4 * routine.time / routine.most_visits;
  if (!standstill.is_held_up()) {
    return goes_round && duration >= kShortestPlainWork &&
           share <= (stays.size() == 1 ? 0.4 : 0.25);
  }
  if (goes_round) {
    return duration >= kShortestPlainWait &&
           share <= (stays.size() <= 2 ? 0.7 : 0.35);
  }
  // A loop with a single line is not seen to go round.
  return stays.size() == 1 && duration >= kSecond && share <= 0.4;
}

std::vector<Standstill> StallFinder::find() {
  const Nanos whole = spans_.back().end - spans_.front().start;
  std::vector<std::vector<LineStay>>& lines = stays_.by_line;
  std::erase_if(lines, [&](const auto& stays) {
    return total_of(stays) > whole / 5 * 4;
  });
  const auto longest = [](const std::vector<LineStay>& stays) {
    return std::ranges::max(stays, {}, &LineStay::duration).duration;
  };
  std::ranges::stable_sort(lines, std::greater(), longest);
  // A line's callers often have the very same stays.
  lines.erase(std::unique(lines.begin(), lines.end()), lines.end());
  lines.resize(std::min(lines.size(), kMaxLinesJudged));

  std::vector<Standstill> found;
  std::vector<std::uint8_t> is_taken(spans_.size());
  for (const std::vector<LineStay>& stays : lines) {
    const Routine routine = routine_outside(stays);
    for (const LineStay& stay : stays) {
      const auto spans = spans_of(stay);
      const auto taken =
          std::span(is_taken).subspan(stay.first, stay.end - stay.first);
      if (stay.first == 0 || std::ranges::count(taken, 1) > 0 ||
          makes_progress(stay, routine) ||
          ticks_between(evidence_.capture_of(thread_), spans.front().start,
                        spans.back().end) < kMinStallSamples) {
        continue;
      }
      Standstill standstill = explain(evidence_, thread_, spans);
      const bool trains = routine.passes >= 2;
      standstill.when.is_unfinished = stay.end == spans_.size();
      const bool interrupts =
          standstill.when.is_unfinished
              ? trains && standstill.is_held_up() &&
                    stay.duration >= kShortestUnfinishedStall
              : is_resumed(stay);
      if (!interrupts || is_told_otherwise(standstill) ||
          !(trains ? stalls_training(standstill, stays, routine)
                   : stalls_plain_loop(standstill, stays, routine))) {
        continue;
      }
      std::ranges::fill(taken, 1);
      found.push_back(standstill);
    }
  }
  return found;
}

// A hiccup in a long capture is not worth a finding.
bool is_costly_stall(const Finding& finding) {
  const Nanos longest =
      std::get<Stall>(finding.details).occurrences.front().duration;
  return longest >= kSecond || finding.lost >= finding.whole / 10 ||
         (longest >= kSecond / 2 && finding.lost >= finding.whole / 25);
}

}  // namespace

std::vector<Finding> loop_stalls(const Evidence& evidence, std::uint32_t thread,
                                 Nanos step) {
  if (evidence.spans(thread).empty()) return {};
  std::vector<Finding> findings = findings_by_line(
      evidence, thread, StallFinder(evidence, thread, step).find(),
      {.step = step});
  std::erase_if(findings, std::not_fn(is_costly_stall));
  return findings;
}

}  // namespace gpuprof::analysis
