#include "lib/analysis/time/stalls/stall_findings.h"

#include "lib/analysis/time/stalls/event_loop.h"
#include "lib/analysis/time/stalls/loop_stalls.h"
#include "lib/profile/family.h"

namespace gpuprof::analysis {
namespace {

constexpr std::size_t kMaxStallsOfAProcess = 3;

// The thread that makes the steps, or else the main one, and every event loop.
std::vector<Finding> stalls_of_process(const Evidence& evidence,
                                       std::span<const Steps> all_steps,
                                       std::size_t process) {
  const Profile& profile = evidence.profile();
  const auto steps = std::ranges::find(
      all_steps, process,
      [&](const Steps& one) { return profile.threads[one.thread].process; });
  std::vector<Finding> stalls;
  for (const std::uint32_t thread : evidence.threads(process)) {
    std::ranges::move(event_loop_stalls(evidence, thread),
                      std::back_inserter(stalls));
    const bool has_steps = steps != all_steps.end();
    if (has_steps
            ? thread == steps->thread
            : profile.threads[thread].tid == profile.processes[process].pid) {
      std::ranges::move(
          loop_stalls(evidence, thread, has_steps ? steps->median : 0),
          std::back_inserter(stalls));
    }
  }
  std::ranges::stable_sort(stalls, std::greater(), &Finding::lost);
  stalls.erase(stalls.begin() + static_cast<std::ptrdiff_t>(std::min(
                                    stalls.size(), kMaxStallsOfAProcess)),
               stalls.end());
  return stalls;
}

bool has_same_cause(const Finding& stall, const Finding& other) {
  if (other.process != stall.process) return false;
  switch (std::get<Stall>(stall.details).cause) {
    case Cause::kDataLoader:
      return other.is<DataLoaderWait>();
    case Cause::kGil:
      return other.is<GilWait>();
    case Cause::kGc:
      return other.is<GarbageCollection>();
    case Cause::kCompile:
      return other.is<Compilation>();
    default:
      return other.place == stall.place &&
             (other.is<SlowHostCode>() || other.is<FrequentSync>());
  }
}

// A rare event is told best with its time. What keeps happening is told best by
// its kind, which has the remedy.
bool replaces(const Finding& stall, const Finding& other) {
  const auto& details = std::get<Stall>(stall.details);
  return stall.lost >= other.lost / 4 * 3 &&
         (details.cause == Cause::kPython ||
          (details.cause == Cause::kDataLoader &&
           details.occurrences.size() <= 2));
}

}  // namespace

void add_stalls(const Evidence& evidence, std::span<const Steps> steps,
                std::vector<Finding>& findings) {
  const Profile& profile = evidence.profile();
  for (std::size_t process = 0; process < profile.processes.size(); ++process) {
    const Process& record = profile.processes[process];
    // A trace has no states, and so cannot tell a standstill from work.
    if (is_helper(record) || !evidence.view().is_selected(record) ||
        profile.captures[record.capture].is_trace) {
      continue;
    }
    for (Finding& stall : stalls_of_process(evidence, steps, process)) {
      const auto other = std::ranges::find_if(
          findings,
          [&](const Finding& one) { return has_same_cause(stall, one); });
      if (other == findings.end()) {
        findings.push_back(std::move(stall));
      } else if (replaces(stall, *other)) {
        *other = std::move(stall);
      }
    }
  }
}

}  // namespace gpuprof::analysis
