#include "lib/analysis/deadlocks/crashes.h"

#include <algorithm>

namespace gpuprof::analysis {
namespace {

constexpr std::size_t kMaxCrashes = 3;

// The only other thread that runs Python, if there is just one.
std::optional<Deadlock::Party> survivor_of(const Evidence& evidence,
                                           const Crash& crash) {
  const Profile& profile = evidence.profile();
  const int pid = profile.processes[crash.process].pid;
  std::optional<Deadlock::Party> found;
  for (const Cell& cell : profile.cells) {
    const Thread& thread = profile.threads[cell.thread];
    if (thread.process != crash.process || thread.tid == pid ||
        evidence.wait(cell.stack).python == kEmptyStack) {
      continue;
    }
    if (found && found->thread != &thread) return std::nullopt;
    found = {.thread = &thread, .pid = pid};
  }
  return found;
}

}  // namespace

void add_crashes(const Evidence& evidence, Deadlocks& deadlocks) {
  const Profile& profile = evidence.profile();
  std::vector<Finding> findings;
  for (const Crash& crash : profile.crashes) {
    if (profile.recording.exits.contains(crash.process)) continue;
    const Process& process = profile.processes[crash.process];
    deadlocks.hung.insert(&process);
    std::erase_if(deadlocks.findings, [&](const Finding& finding) {
      return finding.process == &process;
    });
    if (!evidence.view().is_selected(process)) continue;
    const Frame* place = evidence.facts(crash.traceback).place;
    const auto same =
        std::ranges::find_if(findings, [&](const Finding& finding) {
          return finding.place == place &&
                 std::get<Deadlock>(finding.details).crash->exception ==
                     crash.exception;
        });
    if (same != findings.end()) {
      ++same->other_processes;
    } else if (findings.size() < kMaxCrashes) {
      findings.push_back(
          {.details = Deadlock{.shape = Deadlock::Shape::kCrashed,
                               .other = survivor_of(evidence, crash),
                               .crash = &crash},
           .place = place,
           .process = &process});
    }
  }
  deadlocks.findings.insert(deadlocks.findings.begin(), findings.begin(),
                            findings.end());
}

}  // namespace gpuprof::analysis
