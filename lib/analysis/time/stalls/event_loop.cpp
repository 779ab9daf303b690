#include "lib/analysis/time/stalls/event_loop.h"

#include <functional>
#include <utility>

#include "lib/analysis/time/stalls/standstill.h"

namespace gpuprof::analysis {
namespace {

// From this on, asyncio's debug mode calls a callback slow.
constexpr Nanos kSlowCallback = 100 * kMillisecond;
constexpr Nanos kLongCallback = 250 * kMillisecond;
constexpr std::ptrdiff_t kMinSamplesOfACallback = 3;

struct LoopTime {
  Nanos idle = 0;
  Nanos all = 0;
  std::vector<std::span<const Span>> callbacks;
};

// A loop that is never seen between two runs of one function may have run it
// many times. So a run also ends where the function goes back to an earlier
// line.
bool continues_callback(const Frame* before, const Frame* now) {
  return before != nullptr && now != nullptr && before->name == now->name &&
         before->file == now->file && before->line <= now->line;
}

LoopTime loop_time(const Evidence& evidence, std::uint32_t thread) {
  const Profile& profile = evidence.profile();
  LoopTime time;
  const Frame* last = nullptr;
  for (const Span& span : evidence.spans(thread)) {
    const StackFacts& facts = evidence.facts(span);
    const Frame* before = std::exchange(last, facts.callback);
    if (!facts.in_event_loop) continue;
    // A script that trains within a coroutine serves nobody.
    if (is_training(facts.phase)) return {};
    time.all += span.end - span.start;
    const State& state = profile.states[profile.cells[span.cell].state];
    // A library may have put its own functions in the loop's place.
    if (facts.callback == nullptr || (!facts.callback->traits.is_own &&
                                      state.syscall.starts_with("epoll"))) {
      if (state.activity == Activity::kBlocked) {
        time.idle += span.end - span.start;
      }
      last = nullptr;
    } else if (continues_callback(before, facts.callback)) {
      time.callbacks.back() = {time.callbacks.back().data(), &span + 1};
    } else {
      time.callbacks.emplace_back(&span, 1);
    }
  }
  return time;
}

bool is_costly_block(const Finding& finding) {
  const auto& stall = std::get<Stall>(finding.details);
  const Nanos longest = stall.occurrences.front().duration;
  const bool computes = stall.state->activity == Activity::kRunning;
  if (stall.occurrences.size() == 1) {
    return longest >= (computes ? 2 : 1) * kLongCallback;
  }
  return longest >= kLongCallback ||
         finding.lost >= finding.whole / (longest >= kSlowCallback ? 10 : 5);
}

}  // namespace

std::vector<Finding> event_loop_stalls(const Evidence& evidence,
                                       std::uint32_t thread) {
  const LoopTime time = loop_time(evidence, thread);
  // One coroutine that never yields is a plain program.
  if (time.callbacks.size() < 2 && time.idle == 0) return {};
  std::vector<Standstill> standstills;
  for (const std::span<const Span> spans : time.callbacks) {
    const Nanos length = spans.back().end - spans.front().start;
    const bool is_slow =
        length >= kSlowCallback &&
        ticks_between(evidence.capture_of(thread), spans.front().start,
                      spans.back().end) >= kMinSamplesOfACallback;
    Standstill standstill = explain(evidence, thread, spans);
    const Activity activity = standstill.state->activity;
    // A loop that is never idle may be running many short callbacks of one
    // line.
    const bool blocks = activity == Activity::kBlocked ||
                        (activity == Activity::kRunning && is_slow &&
                         time.idle >= time.all / 10);
    if (!blocks || standstill.blame.cause == Cause::kImport) continue;
    standstill.when.is_unfinished =
        &spans.back() == &evidence.spans(thread).back();
    standstills.push_back(standstill);
  }
  std::vector<Finding> findings = findings_by_line(
      evidence, thread, standstills, {.blocks_event_loop = true});
  std::erase_if(findings, std::not_fn(is_costly_block));
  return findings;
}

}  // namespace gpuprof::analysis
