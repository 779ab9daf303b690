// Standstills in words: when, for how long, at which line, and doing what.
#include <fmt/format.h>

#include <span>

#include "lib/report/findings/cost.h"
#include "lib/report/findings/wordings.h"

namespace gpuprof::report {
namespace {

using analysis::Stall;
using profile::Activity;

// "1.5 s at 3.0 s".
std::string occurrence_text(const Stall::Occurrence& one) {
  return fmt::format("{}{} at {:.1f} s", time_text(one.duration),
                     one.is_unfinished ? " and more" : "",
                     to_seconds(one.start));
}

std::string how_often_text(const analysis::Finding& finding,
                           const Stall& stall) {
  constexpr std::size_t kListed = 3;
  const Stall::Occurrence& longest = stall.occurrences.front();
  if (stall.occurrences.size() == 1) {
    return fmt::format("once, for {}{}, from {:.1f} s into the capture",
                       time_text(longest.duration),
                       longest.is_unfinished ? " until the end" : "",
                       to_seconds(longest.start));
  }
  std::vector<std::string> parts;
  for (const Stall::Occurrence& one :
       std::span(stall.occurrences)
           .first(std::min(kListed, stall.occurrences.size()))) {
    parts.push_back(occurrence_text(one));
  }
  return fmt::format("{} times, for {} ({}{})", stall.occurrences.size(),
                     lost_share_text(finding),
                     stall.occurrences.size() > kListed ? "the longest: " : "",
                     fmt::join(parts, ", "));
}

std::string standstill_text(const analysis::Finding& finding,
                            const Stall& stall) {
  const std::string place = in_place(finding.place);
  const bool is_elsewhere = finding.place != stall.waits_at;
  switch (stall.cause) {
    case analysis::Cause::kDataLoader:
      return is_elsewhere
                 ? fmt::format("waiting{} for the DataLoader, which was{}",
                               in_place(stall.waits_at), place)
                 : "waiting for the DataLoader" + place;
    case analysis::Cause::kGil:
      if (stall.holder == nullptr) return "waiting for the GIL" + place;
      return fmt::format("waiting for the GIL, which thread \"{}\" held{}",
                         stall.holder->name, place);
    case analysis::Cause::kGc:
      return "held up by a garbage collection that began" + place;
    case analysis::Cause::kCompile:
      return "compiling" + place;
    default:
      break;
  }
  if (stall.state->activity == Activity::kStopped) {
    return "stopped by a signal, a debugger or its cgroup," + place;
  }
  if (stall.state->activity != Activity::kBlocked) return "computing" + place;
  const std::string& call = stall.state->syscall;
  if (call.ends_with("nanosleep")) return "asleep" + place;
  return call.empty() ? "blocked" + place
                      : fmt::format("blocked in {}(),{}", call, place);
}

std::string_view stall_advice(const analysis::Finding& finding,
                              const Stall& stall) {
  if (stall.cause == analysis::Cause::kGc) {
    return "Call gc.freeze() after start-up, so that a collection has less to "
           "go through.";
  }
  if (stall.cause == analysis::Cause::kGil) {
    return "Move that thread's work to another process.";
  }
  if (stall.state->activity == Activity::kStopped) return "";
  const bool computes = stall.state->activity == Activity::kRunning;
  if (stall.blocks_event_loop) {
    return computes ? "Run that work in a process pool, or with "
                      "asyncio.to_thread() if it releases the GIL."
                    : "Await an asynchronous call instead, or run this one "
                      "with asyncio.to_thread().";
  }
  // A wait for a lock or the loader ends only when another thread or process
  // gets on.
  if (stall.cause != analysis::Cause::kPython || !is_at_own_line(finding) ||
      stall.state->syscall == "futex") {
    return "";
  }
  return computes ? "Do that less often, or in another process."
                  : "Do that less often, or in a background thread.";
}

}  // namespace

Wording wording(const analysis::Finding& finding, const Stall& stall) {
  std::string cause = fmt::format(
      "{} {}. It was {}.",
      stall.blocks_event_loop
          ? fmt::format("The event loop of {} was blocked", stall.thread->name)
          : stall.thread->name + " stood still",
      how_often_text(finding, stall), standstill_text(finding, stall));
  if (stall.step > 0) {
    cause += fmt::format(" A usual step takes {}.", time_text(stall.step));
  }
  return {cause, std::string(stall_advice(finding, stall))};
}

}  // namespace gpuprof::report
