// Who could wake whom, and so who will never be woken.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "lib/analysis/evidence/blame.h"

namespace gpuprof::analysis {

// A thread in a survey.
struct Waiter {
  const SurveyedProcess* process = nullptr;
  const SurveyedThread* wait = nullptr;
  StackId stack = kEmptyStack;  // Empty if it was not sampled.
  std::size_t index = 0;        // In its graph.
  bool is_stuck = true;

  Awaited awaited() const { return wait->awaited; }
  bool is_main() const { return wait->tid == process->pid; }
};

// A thread can go on if it does not wait, or if any thread that could end its
// wait can go on. All others are stuck. It refers to the survey.
class WaitGraph {
 public:
  // `stacks` has each thread's at the time of the survey, or the empty one.
  WaitGraph(const Evidence& evidence, const WaitSurvey& survey,
            std::span<const StackId> stacks);

  // Those of one process are together.
  std::span<const Waiter> waiters() const { return waiters_; }
  std::span<const Waiter> threads_of(int pid) const;
  // Null if there is none. A main thread has the id of its process.
  const Waiter* find(int tid) const;
  // The thread that alone can end the wait, or null.
  const Waiter* sole_waker(const Waiter& waiter) const;

  // Notes that `cause` accounts for its own wait and for all that depend on it.
  void explain(const Waiter& cause);
  bool is_explained(const Waiter& waiter) const {
    return explained_[waiter.index];
  }

 private:
  // Each process has a node for each of these sets of its threads, so that the
  // edges do not grow with the square of their number.
  enum class Group : std::uint8_t { kAll, kActive, kPython, kReaders };
  static constexpr std::size_t kGroups = 4;
  struct Members {
    std::size_t first = 0;
    std::size_t count = 0;
    std::size_t first_group = 0;
  };

  static Group group_that_wakes(const Waiter& waiter);
  void join_groups(const Waiter& waiter, const Members& process);
  bool link_wakers(const Waiter& waiter);
  void spread(std::size_t from, std::vector<bool>& reached) const;

  std::vector<Waiter> waiters_;
  std::map<int, Members> processes_;
  std::map<int, std::size_t> by_tid_;
  // By node, those that it can wake. The waiters come first.
  std::vector<std::vector<std::size_t>> wakes_;
  std::vector<bool> explained_;
};

}  // namespace gpuprof::analysis
