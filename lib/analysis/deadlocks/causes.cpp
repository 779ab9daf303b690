#include "lib/analysis/deadlocks/causes.h"

#include <algorithm>
#include <array>
#include <optional>
#include <tuple>

#include "lib/frameworks/threads/threading_calls.h"

namespace gpuprof::analysis {
namespace {

using DeadlockShape = Deadlock::Shape;

// These bound the work that a damaged capture can cause.
constexpr std::size_t kMaxChain = 64;
constexpr std::size_t kMaxCauses = 256;

bool is_bootstrap(const Frame& frame) {
  return frame.traits.landmark == frameworks::Landmark::kProcessStart;
}

bool awaits_lock_of_unknown_holder(const Waiter& waiter) {
  return waiter.awaited() == Awaited::kLock &&
         waiter.wait->scope != SurveyedThread::Scope::kThreads;
}

class CauseFinder {
 public:
  CauseFinder(const Evidence& evidence, const WaitGraph& graph)
      : evidence_(evidence),
        stacks_(evidence.profile().stacks),
        graph_(graph) {}

  // Each says whether a stuck thread is the cause of one kind of hang.
  using Found = std::optional<DeadlockCause>;
  Found in_cycle(const Waiter& waiter) const;
  Found at_lock_without_holder(const Waiter& waiter) const;
  Found in_openmp(const Waiter& waiter) const;
  Found in_own_pool(const Waiter& waiter) const;
  Found at_full_pipe(const Waiter& waiter) const;
  Found behind_holder(const Waiter& waiter) const;
  Found at_unknown_lock(const Waiter& waiter) const;
  Found unserved_by_threads(const Waiter& waiter) const;
  Found unserved_by_processes(const Waiter& waiter) const;

 private:
  const Frame* own_place(StackId stack) const;
  const Frame* place(StackId stack) const;
  Deadlock::Party party(const Waiter& waiter) const;
  Found cause(DeadlockShape shape, const Waiter& stuck,
              const Waiter* other = nullptr) const;
  StackId holding_stack(const Waiter& waiter) const;
  bool was_held_at_fork(const Waiter& waiter) const;
  const Waiter* awaited_by(const Waiter& waiter) const;
  const Waiter* last_awaited(const Waiter& main) const;
  const Waiter* reader_of(const Waiter& writer) const;

  template <typename Predicate>
  const Waiter* thread_beside(const Waiter& waiter, Predicate predicate) const {
    for (const Waiter& other : graph_.threads_of(waiter.process->pid)) {
      if (&other != &waiter && predicate(other)) return &other;
    }
    return nullptr;
  }

  const Evidence& evidence_;
  const StackTree& stacks_;
  const WaitGraph& graph_;
};

// Not one of the lines that a forked child has of its parent's.
const Frame* CauseFinder::own_place(StackId stack) const {
  const Frame* frame = stacks_.innermost(stack, [](const Frame& one) {
    return one.traits.is_own || is_bootstrap(one);
  });
  return frame == nullptr || is_bootstrap(*frame) ? nullptr : frame;
}

// Without a line of the user's, the library's that chose to wait.
const Frame* CauseFinder::place(StackId stack) const {
  if (const Frame* own = own_place(stack)) return own;
  const Frame* caller = stacks_.innermost(stack, [](const Frame& frame) {
    return frame.kind == Frame::Kind::kPython &&
           !frameworks::blocking_call_of(frame.file, frame.name);
  });
  return caller != nullptr ? caller : evidence_.facts(stack).place;
}

Deadlock::Party CauseFinder::party(const Waiter& waiter) const {
  const std::optional<std::uint32_t> thread = waiter.wait->thread;
  return {waiter.awaited(), place(waiter.stack),
          thread ? &evidence_.profile().threads[*thread] : nullptr,
          waiter.process->pid, waiter.process->name};
}

// The stack of the lock's holder, up to the frame that took it.
StackId CauseFinder::holding_stack(const Waiter& waiter) const {
  const Waiter* holder = graph_.sole_waker(waiter);
  if (holder == nullptr || waiter.wait->holder_depth == 0) return kEmptyStack;
  std::vector<StackId> python;  // Innermost first.
  for (StackId stack = holder->stack; stack != kEmptyStack;
       stack = stacks_.caller(stack)) {
    if (stacks_.top(stack).kind == Frame::Kind::kPython) {
      python.push_back(stack);
    }
  }
  return waiter.wait->holder_depth > python.size()
             ? kEmptyStack
             : python[python.size() - waiter.wait->holder_depth];
}

// The thread that forked was inside the lock's `with`, and the child still is.
bool CauseFinder::was_held_at_fork(const Waiter& waiter) const {
  const StackId holding = holding_stack(waiter);
  return waiter.process->is_forked && holding != kEmptyStack &&
         stacks_.innermost(holding, is_bootstrap) == nullptr &&
         stacks_.innermost(graph_.sole_waker(waiter)->stack, is_bootstrap) !=
             nullptr;
}

CauseFinder::Found CauseFinder::cause(DeadlockShape shape, const Waiter& stuck,
                                      const Waiter* other) const {
  Deadlock deadlock{
      .shape = shape,
      .stuck = party(stuck),
      .held_at = place(holding_stack(stuck)),
      .is_holder_known = graph_.sole_waker(stuck) != nullptr,
      .may_follow_from_fork =
          stuck.process->is_forked &&
          stuck.wait->scope == SurveyedThread::Scope::kOwnProcess};
  if (other != nullptr) deadlock.other = party(*other);
  const Frame* line = deadlock.stuck.place;
  return DeadlockCause{std::move(deadlock), &stuck, line};
}

CauseFinder::Found CauseFinder::in_cycle(const Waiter& waiter) const {
  if (waiter.awaited() != Awaited::kLock &&
      waiter.awaited() != Awaited::kThread) {
    return std::nullopt;
  }
  const Waiter* waker = graph_.sole_waker(waiter);
  const Waiter* next = waker;
  bool has_lock = false;
  for (std::size_t i = 0; i < kMaxChain && next != nullptr && next != &waiter;
       ++i, next = graph_.sole_waker(*next)) {
    has_lock |= next->awaited() == Awaited::kLock;
  }
  if (next != &waiter) return std::nullopt;
  if (waiter.awaited() == Awaited::kThread) {
    // The thread that waits for the lock is the one to name.
    return has_lock ? std::nullopt
                    : cause(DeadlockShape::kJoinCycle, waiter, waker);
  }
  if (was_held_at_fork(waiter)) {
    return cause(DeadlockShape::kInheritedLock, waiter);
  }
  if (waker == &waiter) return cause(DeadlockShape::kOwnLock, waiter);
  return cause(waker->awaited() == Awaited::kLock ? DeadlockShape::kCrossedLocks
                                                  : DeadlockShape::kHeldLock,
               waiter, waker);
}

CauseFinder::Found CauseFinder::at_lock_without_holder(
    const Waiter& waiter) const {
  if (waiter.awaited() != Awaited::kLock || !waiter.wait->wakers.empty()) {
    return std::nullopt;
  }
  const bool is_forked = waiter.process->is_forked;
  if (!awaits_lock_of_unknown_holder(waiter)) {
    return cause(is_forked ? DeadlockShape::kInheritedLock
                           : DeadlockShape::kAbandonedLock,
                 waiter);
  }
  const Waiter* crossing = thread_beside(waiter, [&](const Waiter& other) {
    return other.awaited() == Awaited::kLock &&
           other.wait->lock != waiter.wait->lock &&
           (!is_forked || awaits_lock_of_unknown_holder(other));
  });
  if (crossing != nullptr) {
    return cause(DeadlockShape::kCrossedLocks, waiter, crossing);
  }
  return cause(is_forked ? DeadlockShape::kInheritedLock
                         : DeadlockShape::kUnreleasedLock,
               waiter);
}

CauseFinder::Found CauseFinder::in_openmp(const Waiter& waiter) const {
  if (waiter.awaited() != Awaited::kOpenMpTeam) return std::nullopt;
  return cause(DeadlockShape::kInheritedOpenMp, waiter);
}

CauseFinder::Found CauseFinder::in_own_pool(const Waiter& waiter) const {
  const auto is_other_kind_of_worker = [](const Waiter& other) {
    return other.wait->in_pool && other.awaited() != Awaited::kFuture &&
           other.awaited() != Awaited::kLock;
  };
  // Either the task was seen in the pool's queue, or no worker could take it.
  if (waiter.awaited() != Awaited::kFuture || !waiter.wait->in_pool ||
      (waiter.wait->wakers.empty() &&
       thread_beside(waiter, is_other_kind_of_worker) != nullptr)) {
    return std::nullopt;
  }
  return cause(DeadlockShape::kOwnPool, waiter);
}

// The sampled thread that should read the writer's pipe: one that waits for a
// child if there is any, and else a main thread.
const Waiter* CauseFinder::reader_of(const Waiter& writer) const {
  const Waiter* best = nullptr;
  const auto merit = [&](const Waiter& one) {
    return std::tuple(one.process != writer.process,
                      one.awaited() == Awaited::kChild,
                      own_place(one.stack) != nullptr, one.is_main());
  };
  for (const int pid : writer.wait->wakers) {
    for (const Waiter& one : graph_.threads_of(pid)) {
      if (one.is_stuck && one.wait->thread &&
          (best == nullptr || merit(one) > merit(*best))) {
        best = &one;
      }
    }
  }
  return best;
}

CauseFinder::Found CauseFinder::at_full_pipe(const Waiter& waiter) const {
  if (waiter.awaited() != Awaited::kPipeReader &&
      waiter.awaited() != Awaited::kQueueReader) {
    return std::nullopt;
  }
  const Waiter* reader = reader_of(waiter);
  if (reader == nullptr) return std::nullopt;
  Found found = cause(DeadlockShape::kUnreadPipe, waiter, reader);
  // A command, a queue's feeder and `python -c` have no line to look at.
  const Frame* line = own_place(waiter.stack);
  if (line == nullptr || line->file.starts_with('<')) {
    found->deadlock.stuck.place = nullptr;
    found->blamed = reader;
    found->place = found->deadlock.other->place;
  }
  return found;
}

CauseFinder::Found CauseFinder::behind_holder(const Waiter& waiter) const {
  const Waiter* holder = graph_.sole_waker(waiter);
  if (waiter.awaited() != Awaited::kLock || holder == nullptr ||
      holder->awaited() == Awaited::kLock) {
    return std::nullopt;
  }
  return was_held_at_fork(waiter)
             ? cause(DeadlockShape::kInheritedLock, waiter)
             : cause(DeadlockShape::kHeldLock, waiter, holder);
}

CauseFinder::Found CauseFinder::at_unknown_lock(const Waiter& waiter) const {
  if (own_place(waiter.stack) == nullptr) return std::nullopt;
  if (waiter.awaited() == Awaited::kSharedLock) {
    return cause(DeadlockShape::kUnreleasedLock, waiter);
  }
  // Anywhere else, native code may be waiting for what cannot be seen here.
  if (waiter.awaited() == Awaited::kNativeCode && waiter.process->is_forked &&
      waiter.is_main()) {
    return cause(DeadlockShape::kInheritedNativeState, waiter);
  }
  return std::nullopt;
}

// The thread whose work `waiter` waits for, if that can be told.
const Waiter* CauseFinder::awaited_by(const Waiter& waiter) const {
  if (waiter.awaited() == Awaited::kFuture) {
    return thread_beside(waiter, [](const Waiter& other) {
      return other.is_stuck && other.wait->in_pool &&
             !other.wait->is_background && other.awaited() != Awaited::kFuture;
    });
  }
  if (waiter.awaited() != Awaited::kThread &&
      waiter.awaited() != Awaited::kChild) {
    return nullptr;
  }
  for (const int id : waiter.wait->wakers) {
    const Waiter* next = graph_.find(id);
    if (next != nullptr && !next->wait->is_background) return next;
  }
  return nullptr;
}

// Follows a main thread's joins to the thread that waits for something else.
// Null if that may merely be parked, or waiting for work that is not due.
const Waiter* CauseFinder::last_awaited(const Waiter& main) const {
  if (!main.is_main()) return nullptr;
  const Waiter* last = &main;
  for (std::size_t i = 0; i < kMaxChain; ++i) {
    const Waiter* next = awaited_by(*last);
    if (next == nullptr) break;
    last = next;
  }
  if (!last->is_stuck || !last->wait->thread ||
      (last->is_main() && own_place(last->stack) == nullptr)) {
    return nullptr;
  }
  switch (last->awaited()) {
    case Awaited::kCondition:
    case Awaited::kQueueItem:
    case Awaited::kQueueRoom:
    case Awaited::kQueueTasks:
    case Awaited::kFuture:
    case Awaited::kPipeWriter:
      return last;
    case Awaited::kEvent:
      return evidence_.facts(last->stack).loader == LoaderPart::kFetching
                 ? last
                 : nullptr;
    default:
      return nullptr;
  }
}

CauseFinder::Found CauseFinder::unserved_by_threads(
    const Waiter& waiter) const {
  const Waiter* last = last_awaited(waiter);
  if (last == nullptr ||
      last->wait->scope == SurveyedThread::Scope::kProcesses) {
    return std::nullopt;
  }
  const auto could_run_task = [](const Waiter& other) {
    return other.wait->in_pool ||
           (!other.wait->is_native && !other.wait->is_background);
  };
  const bool lacks_pool = last->awaited() == Awaited::kFuture &&
                          last->process->is_forked &&
                          thread_beside(*last, could_run_task) == nullptr;
  return cause(
      lacks_pool ? DeadlockShape::kInheritedPool : DeadlockShape::kUnserved,
      *last);
}

// A worker that waits for its parent is idle, unless that in turn joins it.
CauseFinder::Found CauseFinder::unserved_by_processes(
    const Waiter& waiter) const {
  const Waiter* last = last_awaited(waiter);
  if (last == nullptr) return std::nullopt;
  const Waiter* parent = graph_.find(waiter.process->parent_pid);
  if (parent != nullptr && parent->is_stuck) return std::nullopt;
  return cause(DeadlockShape::kUnserved, *last);
}

}  // namespace

std::vector<DeadlockCause> deadlock_causes(const Evidence& evidence,
                                           WaitGraph& graph) {
  // One deadlock makes many threads wait, in all sorts of ways. So the kinds
  // that can hardly follow from another come first.
  constexpr std::array kKinds = {&CauseFinder::in_cycle,
                                 &CauseFinder::at_lock_without_holder,
                                 &CauseFinder::in_openmp,
                                 &CauseFinder::in_own_pool,
                                 &CauseFinder::at_full_pipe,
                                 &CauseFinder::behind_holder,
                                 &CauseFinder::at_unknown_lock,
                                 &CauseFinder::unserved_by_threads,
                                 &CauseFinder::unserved_by_processes};
  // Children first, since their parents wait for them.
  std::vector<std::pair<std::size_t, const Waiter*>> stuck;
  for (const Waiter& waiter : graph.waiters()) {
    if (!waiter.is_stuck) continue;
    std::size_t depth = 0;
    for (const Waiter* one = &waiter; one != nullptr && depth < kMaxChain;
         one = graph.find(one->process->parent_pid)) {
      ++depth;
    }
    stuck.emplace_back(depth, &waiter);
  }
  std::ranges::stable_sort(stuck, std::greater(),
                           [](const auto& entry) { return entry.first; });

  const CauseFinder finder(evidence, graph);
  std::vector<DeadlockCause> causes;
  for (const auto kind : kKinds) {
    for (const auto& [depth, waiter] : stuck) {
      if (graph.is_explained(*waiter) || causes.size() == kMaxCauses) continue;
      auto found = (finder.*kind)(*waiter);
      if (!found || !found->blamed->wait->thread) continue;
      graph.explain(*waiter);
      graph.explain(*found->blamed);
      causes.push_back(std::move(*found));
    }
  }
  return causes;
}

}  // namespace gpuprof::analysis
