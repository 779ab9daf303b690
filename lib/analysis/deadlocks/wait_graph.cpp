#include "lib/analysis/deadlocks/wait_graph.h"

#include <algorithm>

namespace gpuprof::analysis {
namespace {

using WakerScope = SurveyedThread::Scope;

// Whether the wait may be meant to last until a signal comes.
bool may_await_signal(const Waiter& waiter, const StackFacts& facts) {
  const SurveyedThread& wait = *waiter.wait;
  switch (wait.awaited) {
    case Awaited::kEvent:
    case Awaited::kPipeWriter:
      // This is how a server parks its main thread: on an Event, or on a pipe
      // to itself. No dataset does so.
      if (waiter.is_main() && facts.loader != LoaderPart::kFetching &&
          (wait.awaited == Awaited::kEvent ||
           std::ranges::count(wait.wakers, waiter.process->pid) > 0)) {
        return true;
      }
      [[fallthrough]];
    case Awaited::kCondition:
    case Awaited::kQueueItem:
    case Awaited::kNativeCode:
      return waiter.process->handles_signals && !wait.is_background &&
             (waiter.is_main() || !wait.is_native);
    default:
      return false;
  }
}

}  // namespace

WaitGraph::WaitGraph(const Evidence& evidence, const WaitSurvey& survey,
                     std::span<const StackId> stacks) {
  for (const SurveyedProcess& process : survey.processes) {
    const Members members{waiters_.size(), process.threads.size()};
    if (!processes_.emplace(process.pid, members).second) continue;
    for (const SurveyedThread& wait : process.threads) {
      by_tid_.emplace(wait.tid, waiters_.size());
      waiters_.push_back({&process, &wait,
                          wait.thread ? stacks[*wait.thread] : kEmptyStack,
                          waiters_.size()});
    }
  }
  wakes_.resize(waiters_.size());
  for (auto& [pid, members] : processes_) {
    members.first_group = wakes_.size();
    wakes_.resize(wakes_.size() + kGroups);
  }

  std::vector<std::size_t> moving;
  for (const Waiter& waiter : waiters_) {
    join_groups(waiter, processes_.at(waiter.process->pid));
    if (waiter.awaited() == Awaited::kNothing || !link_wakers(waiter) ||
        may_await_signal(waiter, evidence.facts(waiter.stack))) {
      moving.push_back(waiter.index);
    }
  }
  std::vector<bool> can_go_on(wakes_.size());
  for (const std::size_t node : moving) spread(node, can_go_on);
  for (Waiter& waiter : waiters_) waiter.is_stuck = !can_go_on[waiter.index];
  explained_.resize(wakes_.size());
}

WaitGraph::Group WaitGraph::group_that_wakes(const Waiter& waiter) {
  switch (waiter.awaited()) {
    case Awaited::kLock:
      return Group::kPython;
    case Awaited::kPipeReader:
    case Awaited::kQueueReader:
      return Group::kReaders;
    case Awaited::kNativeCode:
      // Python may be waiting for the very work of CUDA's or NCCL's threads.
      return waiter.wait->is_native ? Group::kActive : Group::kAll;
    default:
      return Group::kActive;
  }
}

void WaitGraph::join_groups(const Waiter& waiter, const Members& process) {
  const SurveyedThread& wait = *waiter.wait;
  const auto join = [&](Group group, bool belongs) {
    if (!belongs) return;
    wakes_[waiter.index].push_back(process.first_group +
                                   static_cast<std::size_t>(group));
  };
  join(Group::kAll, !wait.is_background || wait.is_native);
  join(Group::kActive, !wait.is_background);
  join(Group::kPython, !wait.is_background && !wait.is_native);
  join(Group::kReaders, !wait.is_background && !wait.never_reads);
}

// Returns false if one of them is not in the survey, and so can go on.
bool WaitGraph::link_wakers(const Waiter& waiter) {
  const SurveyedThread& wait = *waiter.wait;
  const auto link_thread = [&](int tid) {
    const Waiter* waker = find(tid);
    if (waker != nullptr) wakes_[waker->index].push_back(waiter.index);
    return waker != nullptr;
  };
  const auto link_process = [&](int pid) {
    const auto found = processes_.find(pid);
    if (found == processes_.end()) return false;
    wakes_[found->second.first_group +
           static_cast<std::size_t>(group_that_wakes(waiter))]
        .push_back(waiter.index);
    return true;
  };
  if (wait.scope == WakerScope::kOwnProcess) {
    return link_process(waiter.process->pid);
  }
  // A process exits when its main thread does, whatever the others are doing.
  return wait.scope == WakerScope::kThreads || wait.awaited == Awaited::kChild
             ? std::ranges::all_of(wait.wakers, link_thread)
             : std::ranges::all_of(wait.wakers, link_process);
}

void WaitGraph::spread(std::size_t from, std::vector<bool>& reached) const {
  for (std::vector<std::size_t> next = {from}; !next.empty();) {
    const std::size_t node = next.back();
    next.pop_back();
    if (reached[node]) continue;
    reached[node] = true;
    next.insert(next.end(), wakes_[node].begin(), wakes_[node].end());
  }
}

void WaitGraph::explain(const Waiter& cause) {
  spread(cause.index, explained_);
}

std::span<const Waiter> WaitGraph::threads_of(int pid) const {
  const auto found = processes_.find(pid);
  if (found == processes_.end()) return {};
  return waiters().subspan(found->second.first, found->second.count);
}

const Waiter* WaitGraph::find(int tid) const {
  const auto found = by_tid_.find(tid);
  return found == by_tid_.end() ? nullptr : &waiters_[found->second];
}

const Waiter* WaitGraph::sole_waker(const Waiter& waiter) const {
  const SurveyedThread& wait = *waiter.wait;
  return wait.scope == WakerScope::kThreads && wait.wakers.size() == 1
             ? find(wait.wakers.front())
             : nullptr;
}

}  // namespace gpuprof::analysis
