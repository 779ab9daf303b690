#include "lib/analysis/alarms/explanation.h"

#include <map>

#include "lib/profile/family.h"

namespace gpuprof::analysis {

std::vector<std::uint32_t> threads_behind(const Alarm& alarm,
                                          const Evidence& evidence,
                                          std::span<const LoopPhases> loops) {
  const Profile& profile = evidence.profile();
  const Process& subject = profile.processes[alarm.process];
  std::vector<std::uint32_t> threads;
  std::map<std::size_t, std::uint32_t> of_others;  // By process.
  for (std::uint32_t id = 0; id < profile.threads.size(); ++id) {
    const Thread& thread = profile.threads[id];
    const Process& process = profile.processes[thread.process];
    if (thread.process == alarm.process) {
      if (thread.tid == alarm.tid) threads = {id};
    } else if (subject.rank && process.rank && process.job == subject.job &&
               !is_helper(process) && thread.tid == process.pid) {
      of_others[thread.process] = id;
    }
  }
  if (threads.empty()) return {};
  for (const LoopPhases& loop : loops) {
    const auto found = of_others.find(profile.threads[loop.thread].process);
    if (found != of_others.end()) found->second = loop.thread;
  }
  for (const auto& [process, thread] : of_others) threads.push_back(thread);
  return threads;
}

Nanos shift_between(const Alarm& alarm, std::uint32_t thread,
                    const Evidence& evidence) {
  const Profile& profile = evidence.profile();
  return profile.captures[profile.processes[alarm.process].capture]
             .start_realtime -
         evidence.capture_of(thread).start_realtime;
}

bool waits_for_ranks(const Evidence& evidence, const Span& span) {
  const Profile& profile = evidence.profile();
  const Cell& cell = profile.cells[span.cell];
  return evidence.wait(cell.stack)
      .holds_rank(evidence.view().process_of(profile.threads[cell.thread]),
                  evidence.state(span).activity);
}

}  // namespace gpuprof::analysis
