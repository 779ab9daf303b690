// Threads that nothing can ever wake, in words.
#include <fmt/core.h>

#include "lib/report/findings/collectives.h"
#include "lib/report/findings/wordings.h"
#include "lib/report/words/phrases.h"
#include "lib/report/words/ranks.h"

namespace gpuprof::report {
namespace {

using analysis::Deadlock;
using profile::Awaited;

constexpr std::string_view kSpawnInstead =
    "Start it with \"spawn\" rather than fork (multiprocessing.get_context(), "
    "or a DataLoader's multiprocessing_context)";

std::string_view awaited_text(Awaited awaited) {
  switch (awaited) {
    case Awaited::kLock:
      return "for a lock";
    case Awaited::kSharedLock:
      return "for a lock between processes";
    case Awaited::kEvent:
      return "for an event";
    case Awaited::kCondition:
      return "for a condition, a semaphore or a barrier";
    case Awaited::kQueueItem:
      return "for an item from a queue";
    case Awaited::kQueueRoom:
      return "for room in a queue";
    case Awaited::kQueueTasks:
      return "for a queue's tasks to be done";
    case Awaited::kQueueReader:
      return "to write to a multiprocessing queue";
    case Awaited::kFuture:
      return "for a task's result";
    case Awaited::kThread:
      return "for a thread to end";
    case Awaited::kChild:
      return "for a child to exit";
    case Awaited::kPipeWriter:
      return "to read from a pipe";
    case Awaited::kPipeReader:
      return "to write to a full pipe";
    case Awaited::kOpenMpTeam:
      return "for OpenMP's threads";
    case Awaited::kNativeCode:
    case Awaited::kNothing:
      break;
  }
  return "inside native code";
}

// "waits for a lock in load (data.py:31)".
std::string waits_text(const Deadlock::Party& party) {
  return fmt::format("waits {}{}", awaited_text(party.awaited),
                     in_place(party.place));
}

std::string party_text(const Deadlock::Party& party) {
  return party.thread != nullptr && party.thread->tid != party.pid
             ? fmt::format("thread \"{}\"", party.thread->name)
             : "the main thread";
}

std::string taken_text(const Deadlock& deadlock) {
  return deadlock.held_at == nullptr
             ? ""
             : fmt::format(", having taken it in {}()", deadlock.held_at->name);
}

std::string_view advice_on_unserved(Awaited awaited) {
  switch (awaited) {
    case Awaited::kQueueItem:
      return "See whether the producer has raised an exception, and have it "
             "put a sentinel on the queue in a `finally`.";
    case Awaited::kQueueRoom:
      return "See whether the consumer has raised an exception or was never "
             "started, and keep it taking items.";
    case Awaited::kQueueTasks:
      return "See whether a consumer has raised an exception, and call "
             "task_done() for every item, in a `finally`.";
    case Awaited::kPipeWriter:
      return "Close every copy of its writing end that is not in use, so that "
             "the read sees the end.";
    case Awaited::kFuture:
      return "See whether the worker that had the task has died.";
    default:
      return "See whether the thread that should end the wait has raised an "
             "exception.";
  }
}

Wording unread_pipe_words(const Deadlock& deadlock) {
  const Deadlock::Party& reader = *deadlock.other;
  const std::string cause =
      reader.pid == deadlock.stuck.pid
          ? "Only its own process could read it"
          : fmt::format("Nobody reads it: process {} should, but {}",
                        reader.pid, waits_text(reader));
  if (deadlock.stuck.awaited == Awaited::kQueueReader) {
    return {cause,
            "Take every item from the queue before joining the process that "
            "put it there."};
  }
  return {cause,
          "Read the child's output while it runs, with communicate() rather "
          "than wait(), or send it to a file."};
}

// Why nothing can end the wait, without a full stop.
Wording reason_words(const Deadlock& deadlock) {
  using Shape = Deadlock::Shape;
  switch (deadlock.shape) {
    case Shape::kOwnLock:
      return {"It holds that lock itself" + taken_text(deadlock),
              "Take it only once, or make it a threading.RLock."};
    case Shape::kCrossedLocks:
      return {fmt::format("The locks are {}crossed: {} {}{}",
                          deadlock.is_holder_known ? "" : "probably ",
                          party_text(*deadlock.other),
                          deadlock.is_holder_known ? "holds it, and " : "also ",
                          waits_text(*deadlock.other)),
              "Take the locks in the same order everywhere."};
    case Shape::kHeldLock:
      return {
          fmt::format("That is held by {}, which {} and can never go on",
                      party_text(*deadlock.other), waits_text(*deadlock.other)),
          "Release the lock before that wait."};
    case Shape::kInheritedLock:
      return {
          deadlock.is_holder_known
              ? fmt::format("Its parent forked this process while it held "
                            "that lock{}",
                            taken_text(deadlock))
              : "No thread of this forked process can release it: a fork "
                "copies a lock that is held, but not the thread that holds "
                "it",
          fmt::format("{}, or make a new lock in the child.", kSpawnInstead)};
    case Shape::kAbandonedLock:
      return {
          "The thread that took it has ended without releasing it",
          "Take it in a `with` statement, which releases it on every path."};
    case Shape::kUnreleasedLock:
      return {
          "Every thread that could release it waits too, so its holder is "
          "this thread or one of those, or has ended",
          "Take it only once, in a `with` statement, which releases it on "
          "every path."};
    case Shape::kInheritedOpenMp:
      return {
          "Its parent started them before it forked this process, and a "
          "fork copies no threads",
          fmt::format("{}, or call torch.set_num_threads(1) in the child; "
                      "for other libraries, set OMP_NUM_THREADS=1.",
                      kSpawnInstead)};
    case Shape::kInheritedPool:
      return {
          "This process has no thread to run it: a fork copies a pool, but "
          "not its threads",
          "Create the pool in the child, after the fork."};
    case Shape::kInheritedNativeState:
      return {
          "No thread of this forked process can end that wait: a fork "
          "copies a library's locks and thread pools, but not its threads",
          fmt::format("{}, or use that library only after the fork.",
                      kSpawnInstead)};
    case Shape::kOwnPool:
      return {
          "It is itself a task of a thread pool, in which no thread is "
          "left to run another",
          "Submit the inner tasks to a pool of their own, or call them "
          "directly."};
    case Shape::kUnreadPipe:
      return unread_pipe_words(deadlock);
    case Shape::kJoinCycle:
      return {
          fmt::format("That is {}, which in turn {}",
                      party_text(*deadlock.other), waits_text(*deadlock.other)),
          "Let only one of them join the other."};
    case Shape::kUnserved:
    case Shape::kCrashed:
      break;
  }
  return {fmt::format("Every thread that could end that wait has ended, or "
                      "waits too{}",
                      deadlock.may_follow_from_fork
                          ? "; and this process was forked, which copies none "
                            "of its parent's threads"
                          : ""),
          std::string(advice_on_unserved(deadlock.stuck.awaited))};
}

Wording crash_wording(const analysis::Finding& finding,
                      const Deadlock& deadlock) {
  const profile::Crash& crash = *deadlock.crash;
  return {
      fmt::format(
          "The main program has ended in {}{}{}, but the process has not "
          "exited{}.",
          crash.exception,
          crash.message.empty() ? "" : fmt::format(" (\"{}\")", crash.message),
          finding.place == nullptr ? "" : ", raised" + in_place(finding.place),
          deadlock.other
              ? fmt::format(": {} is still there", party_text(*deadlock.other))
              : ""),
      "Mend that error. For a job to end at such an error, give its threads "
      "daemon=True, "
      "or stop them in a `finally`."};
}

Wording wait_wording(const analysis::Finding& finding,
                     const Deadlock& deadlock) {
  const Deadlock::Party& stuck = deadlock.stuck;
  std::string who =
      deadlock.other && deadlock.other->pid != stuck.pid
          ? fmt::format("process {} ({})", stuck.pid, stuck.program)
          : party_text(stuck);
  who.front() = static_cast<char>(who.front() - 'a' + 'A');
  Wording words = reason_words(deadlock);
  words.cause = fmt::format(
      "{} {}, and will for ever ({}). {}.", who, waits_text(stuck),
      finding.lost == 0
          ? "one instant is evidence enough, as no timeout can end it"
          : "seen for " + time_text(finding.lost),
      words.cause);
  return words;
}

}  // namespace

Wording wording(const analysis::Finding& finding, const Deadlock& deadlock) {
  Wording words = deadlock.crash != nullptr ? crash_wording(finding, deadlock)
                                            : wait_wording(finding, deadlock);
  if (!deadlock.waiting_ranks.empty()) {
    words.cause += fmt::format(" The other ranks wait for it ({}).",
                               positions_text(deadlock.waiting_ranks));
  }
  if (deadlock.open) {
    words.cause += " " + open_collective_wording(*deadlock.open).cause;
  }
  return words;
}

}  // namespace gpuprof::report
