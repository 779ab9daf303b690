#include "daemon/incidents/triggers/wait_trigger.h"

#include <algorithm>
#include <tuple>

namespace gpuprof::incidents {

// Threads that wait for locks tell most. The others may still be given work.
std::optional<WaitTrigger::Wait> WaitTrigger::wait_of(
    const v1::WaitSurvey::Process& process, Nanos time) {
  using Thread = v1::WaitSurvey::Thread;
  std::optional<Wait> found;
  for (const Thread& thread : process.threads()) {
    if (thread.awaited() == Thread::NOTHING || thread.background() ||
        thread.id() == 0) {
      continue;
    }
    const Wait wait{time - thread.asleep_ns(), time, thread.tid(),
                    thread.awaited() == Thread::LOCK};
    if (!found || std::tie(wait.is_for_lock, wait.since) >
                      std::tie(found->is_for_lock, found->since)) {
      found = wait;
    }
  }
  return found;
}

void WaitTrigger::add(const v1::WaitSurvey& survey) {
  std::map<int, Wait> before = std::exchange(waits_, {});
  for (const v1::WaitSurvey::Process& process : survey.processes()) {
    std::optional<Wait> wait = wait_of(process, survey.time_ns());
    if (!wait) continue;
    // More and more threads run into a deadlock, which stays the same one.
    if (const auto known = before.find(process.pid());
        known != before.end() &&
        std::ranges::any_of(process.threads(),
                            [&](const v1::WaitSurvey::Thread& thread) {
                              return thread.tid() == known->second.tid &&
                                     survey.time_ns() - thread.asleep_ns() <
                                         known->second.since + kSecond;
                            }) &&
        (known->second.is_for_lock ||
         wait->since < known->second.since + kSecond)) {
      wait = known->second;
      wait->seen = survey.time_ns();
      before.erase(known);
    }
    waits_[process.pid()] = *wait;
  }
  for (const auto& [pid, ended] : before) {
    if (!ended.is_for_lock) {
      longest_lull_ = std::max(longest_lull_, ended.seen - ended.since);
    }
  }
}

void WaitTrigger::check(Nanos time, Alarms& alarms) {
  // The sampler takes no survey while nothing waits, and few of a large job.
  const Nanos oldest = time - 30 * kSecond;
  constexpr Nanos kLongestLull = 150 * kSecond;
  std::erase_if(waits_, [oldest](const auto& entry) {
    return entry.second.seen < oldest;
  });
  for (const auto& [pid, wait] : waits_) {
    const Nanos usual =
        wait.is_for_lock ? 0 : std::min(longest_lull_, kLongestLull);
    if (wait.seen - wait.since < std::max(kShortestStall, 2 * usual)) continue;
    alarms.push_back(alarm_of(v1::Alarm::STALL, wait.since, wait.seen, true));
    alarms.back().set_pid(pid);
  }
}

}  // namespace gpuprof::incidents
