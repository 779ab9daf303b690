#include "daemon/sampling/waits/thread_waits.h"

#include <algorithm>
#include <map>
#include <span>

#include "lib/base/text.h"
#include "lib/control/agent_endpoint.h"
#include "lib/cpython/sync/primitives.h"
#include "lib/frameworks/threads/threading_calls.h"

namespace gpuprof::sampling {
namespace {

using cpython::FrameValues;
using frameworks::BlockingCall;
using frameworks::PythonFunction;
using Frames = std::span<const cpython::Frame>;
using SyscallWait = arch::UntimedWait::Kind;

// A thread that has come back to sleep this often is in a loop.
constexpr std::uint64_t kMinSleepsOfLoop = 3;
// Locks that were taken further from the top of a stack have no known holder.
constexpr std::size_t kMaxFramesSearched = 256;
constexpr int kMaxUnsampledThreads = 256;

bool runs(const cpython::Frame& frame, const PythonFunction& function) {
  return function.is(frame.code->file, frame.code->name);
}

// The index of the innermost.
std::optional<std::size_t> find_frame(Frames frames,
                                      const PythonFunction& function) {
  for (std::size_t i = frames.size(); i-- > 0;) {
    if (runs(frames[i], function)) return i;
  }
  return std::nullopt;
}

// Empty too for a thread that is inside a subinterpreter.
Frames frames_of(const TargetThread& thread) {
  if (thread.readers().size() != 1) return {};
  return thread.readers().front()->stack().frames;
}

std::optional<arch::UntimedWait> untimed_wait_of(const os::ThreadProbe& probe) {
  return arch::untimed_wait_in(probe.wait().syscall, probe.wait().arguments);
}

bool is_in_fork_server_loop(Frames frames) {
  return frames.size() >= 2 && runs(frames.back(), frameworks::kSelect) &&
         runs(frames[frames.size() - 2], frameworks::kForkServerLoop);
}

// The standard library's functions at the top of a stack.
struct Blocking {
  BlockingCall innermost = BlockingCall::kWrapper;
  BlockingCall outermost = BlockingCall::kWrapper;
  std::size_t count = 0;

  // Such a wait sleeps on a lock too, but on one that only carries a signal.
  bool awaits_signal() const {
    return innermost == BlockingCall::kCondition ||
           innermost == BlockingCall::kThreadJoin;
  }
};

Blocking blocking_in(Frames frames) {
  Blocking blocking;
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    const auto call =
        frameworks::blocking_call_of(frame->code->file, frame->code->name);
    if (!call) break;
    if (blocking.count++ == 0) blocking.innermost = *call;
    if (*call != BlockingCall::kWrapper) blocking.outermost = *call;
  }
  return blocking;
}

// Event.wait() calls Condition.wait(), and nothing else has two such frames.
bool is_in_event(Frames frames) {
  if (frames.size() < 2) return false;
  const cpython::Code& inner = *frames.back().code;
  const cpython::Code& outer = *frames[frames.size() - 2].code;
  return inner.name == "wait" && outer.name == "wait" &&
         inner.file == outer.file;
}

SurveyedThread::Awaited awaited_in(Frames frames,
                                   SurveyedThread::Awaited otherwise) {
  switch (blocking_in(frames).outermost) {
    case BlockingCall::kCondition:
      return is_in_event(frames) ? SurveyedThread::EVENT
                                 : SurveyedThread::CONDITION;
    case BlockingCall::kQueueGet:
      return SurveyedThread::QUEUE_ITEM;
    case BlockingCall::kQueuePut:
    case BlockingCall::kQueueFeeder:
      return SurveyedThread::QUEUE_ROOM;
    case BlockingCall::kQueueJoin:
      return SurveyedThread::QUEUE_TASKS;
    case BlockingCall::kFuture:
      return SurveyedThread::FUTURE;
    case BlockingCall::kThreadJoin:
      return SurveyedThread::THREAD;
    case BlockingCall::kProcessJoin:
      return SurveyedThread::CHILD;
    case BlockingCall::kWrapper:
      break;
  }
  return otherwise;
}

// For a wait that is not private to its process.
SurveyedThread::Awaited shared_wait_in(SyscallWait kind, Frames frames) {
  switch (kind) {
    case SyscallWait::kChild:
      return SurveyedThread::CHILD;
    case SyscallWait::kRead:
    case SyscallWait::kPoll:
      return awaited_in(frames, SurveyedThread::PIPE_WRITER);
    case SyscallWait::kWrite:
      return find_frame(frames, frameworks::kQueueFeeder) ||
                     blocking_in(frames).outermost == BlockingCall::kQueuePut
                 ? SurveyedThread::QUEUE_READER
                 : SurveyedThread::PIPE_READER;
    case SyscallWait::kFutex:
    case SyscallWait::kSharedFutex:
      break;
  }
  return SurveyedThread::NOTHING;
}

bool runs_any(Frames frames, std::span<const PythonFunction> functions) {
  return std::ranges::any_of(functions, [&](const PythonFunction& function) {
    return find_frame(frames, function).has_value();
  });
}

bool is_in_idle_loop(Frames frames) {
  // Of the frames that wait, the outermost may be the loop itself.
  const Blocking blocking = blocking_in(frames);
  const Frames top = frames.last(std::min(frames.size(), blocking.count + 1));
  const bool is_waiting =
      blocking.innermost == BlockingCall::kCondition ||
      (!top.empty() && (runs(top.back(), frameworks::kSelect) ||
                        runs(top.back(), frameworks::kPoolWorker)));
  return (is_waiting && runs_any(top, frameworks::kIdleLoops)) ||
         runs_any(frames, frameworks::kIdleCalls);
}

bool is_native_helper(std::string_view name) {
  return name == control::kAgentThreadName ||
         std::ranges::any_of(frameworks::kNativeHelperThreads,
                             [name](std::string_view prefix) {
                               return name.starts_with(prefix);
                             });
}

class WaitReader {
 public:
  WaitReader(Target& target, Nanos asleep_by);

  ProcessWaits read() &&;

 private:
  struct Holder {
    std::size_t thread = 0;
    std::size_t depth = 0;
  };

  std::vector<FrameValues> values_of(std::size_t thread) const;
  void read_private_wait(std::size_t thread);
  void read_lock(std::size_t thread, const cpython::Primitive& lock);
  const std::map<Address, Holder>& holders();
  std::vector<Address> exact_wakers(std::size_t thread) const;
  std::optional<std::size_t> thread_with(Address pthread) const;
  bool is_in_openmp(std::size_t thread);

  Target& target_;
  const cpython::Objects& objects_;
  ProcessWaits waits_;
  std::vector<TargetThread*> threads_;  // In the order of `waits_.threads`.
  std::vector<Address> locks_;          // Those that are awaited.
  std::optional<std::map<Address, Holder>> holders_;
  std::optional<std::vector<os::Mapping>> mappings_;
};

WaitReader::WaitReader(Target& target, Nanos asleep_by)
    : target_(target),
      objects_(target.objects()),
      waits_{.process = &target.process(), .target = &target} {
  const cpython::Stack* main = target.threads().main_stack();
  const Frames main_frames = main != nullptr ? main->frames : Frames();
  const bool is_fork = target.process().is_fork();
  // The fork server has run none of the job's threads.
  waits_.forked =
      is_fork && !find_frame(main_frames, frameworks::kForkServerLoop);
  waits_.shares_with_parent =
      is_fork || find_frame(main_frames, frameworks::kProcessBootstrap);

  for (auto& [tid, thread] : target.threads().by_tid()) {
    threads_.push_back(&thread);
    ThreadWait& wait = waits_.threads.emplace_back();
    wait.probe = &thread.probe();
    wait.wait = lasting_wait_of(thread, asleep_by);
    const Frames frames = frames_of(thread);
    SurveyedThread& record = wait.record;
    record.set_tid(tid);
    record.set_id(thread.record().id());
    record.set_native(thread.readers().empty());
    record.set_background(record.native()
                              ? is_native_helper(thread.record().name())
                              : thread.sleeps() && is_in_idle_loop(frames));
    // A forked child may have the frame of the worker that forked it.
    record.set_in_pool(tid != target.process().pid() &&
                       find_frame(frames, frameworks::kPoolWorker));
    record.set_never_reads(!wait.wait && thread.sleeps() &&
                           wait.probe->sleeps() >= kMinSleepsOfLoop &&
                           wait.probe->has_never_read());
  }
}

// The innermost frames, outermost first.
std::vector<FrameValues> WaitReader::values_of(std::size_t thread) const {
  const Frames frames = frames_of(*threads_[thread]);
  if (frames.empty()) return {};
  const std::vector<Address> addresses =
      threads_[thread]->readers().front()->frame_addresses();
  if (addresses.size() != frames.size()) return {};
  std::vector<FrameValues> values;
  values.reserve(std::min(frames.size(), kMaxFramesSearched));
  for (std::size_t i =
           frames.size() - std::min(frames.size(), kMaxFramesSearched);
       i < frames.size(); ++i) {
    values.emplace_back(objects_, addresses[i], *frames[i].code);
  }
  return values;
}

std::optional<std::size_t> WaitReader::thread_with(Address pthread) const {
  const auto found =
      std::ranges::find(threads_, pthread, &TargetThread::pthread);
  if (pthread == 0 || found == threads_.end()) return std::nullopt;
  return found - threads_.begin();
}

// By lock, among the threads that sleep with no timeout.
const std::map<Address, WaitReader::Holder>& WaitReader::holders() {
  if (holders_) return *holders_;
  holders_.emplace();
  for (std::size_t thread = 0; thread < threads_.size(); ++thread) {
    if (!waits_.threads[thread].wait) continue;
    const std::vector<FrameValues> values = values_of(thread);
    if (values.empty()) continue;
    const Frames frames = frames_of(*threads_[thread]);
    // Inside `with`, a lock can still be let go: by a condition, or by hand.
    const Blocking blocking = blocking_in(frames);
    if (!blocking.awaits_signal() && values.back().names("release")) continue;
    const Address released = blocking.innermost == BlockingCall::kCondition
                                 ? lock_of_condition(objects_, values.back())
                                 : 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      for (const Address lock : entered_objects(objects_, values[i])) {
        if (lock == released || values[i].names("release")) continue;
        (*holders_)[lock] = {thread, frames.size() - values.size() + i + 1};
      }
    }
  }
  return *holders_;
}

void WaitReader::read_lock(std::size_t thread, const cpython::Primitive& lock) {
  SurveyedThread& record = waits_.threads[thread].record;
  record.set_awaited(SurveyedThread::LOCK);
  if (std::ranges::count(locks_, lock.address) == 0) {
    locks_.push_back(lock.address);
  }
  record.set_lock(std::ranges::find(locks_, lock.address) - locks_.begin());

  std::optional<std::size_t> holder;
  if (const auto found = holders().find(lock.address);
      found != holders().end()) {
    holder = found->second.thread;
    record.set_holder_depth(found->second.depth);
  } else if (lock.owner == 0) {
    return;
  } else {
    holder = thread_with(lock.owner);
    // A child's new thread gets the stack, and so the pthread_t, of one that
    // the fork left behind.
    if (holder && waits_.forked) return;
  }
  record.set_scope(SurveyedThread::THREADS);
  if (holder) record.add_wakers(threads_[*holder]->record().tid());
}

// By pthread_t. Empty if any thread might end the wait.
std::vector<Address> WaitReader::exact_wakers(std::size_t thread) const {
  const Frames all = frames_of(*threads_[thread]);
  const std::vector<FrameValues> values = values_of(thread);
  if (values.empty()) return {};
  const Frames frames = all.last(values.size());
  const std::size_t first_waiting =
      frames.size() - std::min(frames.size(), blocking_in(frames).count);
  const auto waiting_in = [&](const PythonFunction& function) {
    const auto index = find_frame(frames, function);
    return index && *index >= first_waiting ? &values[*index] : nullptr;
  };

  if (const FrameValues* join = waiting_in(frameworks::kThreadJoin)) {
    return {joined_thread(objects_, *join)};
  }
  if (waiting_in(frameworks::kThreadsShutdown) != nullptr) {
    std::vector<Address> threads =
        non_daemon_threads(objects_, target_.interpreter());
    std::erase(threads, threads_[thread]->pthread());
    return threads;
  }
  const FrameValues* result = waiting_in(frameworks::kFutureResult);
  const auto worker = find_frame(frames, frameworks::kPoolWorker);
  if (result == nullptr || !worker ||
      !waits_.threads[thread].record.in_pool()) {
    return {};
  }
  return workers_with_queued(objects_, values[*worker], result->local(0));
}

// libgomp makes the system call itself, so this needs no native stack.
bool WaitReader::is_in_openmp(std::size_t thread) {
  if (!mappings_) mappings_ = target_.process().mappings();
  const os::Mapping* code =
      os::find_range(*mappings_, waits_.threads[thread].probe->wait().pc);
  return code != nullptr &&
         base_name(code->path).starts_with(frameworks::kOpenMpLibrary);
}

void WaitReader::read_private_wait(std::size_t thread) {
  using Kind = cpython::Primitive::Kind;
  ThreadWait& wait = waits_.threads[thread];
  SurveyedThread& record = wait.record;
  const Frames frames = frames_of(*threads_[thread]);
  if (blocking_in(frames).awaits_signal()) {
    record.set_awaited(awaited_in(frames, SurveyedThread::CONDITION));
    if (record.background()) return;
    const std::vector<Address> wakers = exact_wakers(thread);
    if (!wakers.empty()) record.set_scope(SurveyedThread::THREADS);
    for (const Address pthread : wakers) {
      const auto waker = thread_with(pthread);
      // Such as one that is just starting or ending.
      if (!waker) return record.set_awaited(SurveyedThread::NOTHING);
      record.add_wakers(threads_[*waker]->record().tid());
    }
    return;
  }

  const std::vector<FrameValues> values = values_of(thread);
  const auto primitive =
      values.empty()
          ? std::nullopt
          : awaited_primitive(objects_, values.back(), wait.wait->address);
  if (!primitive || primitive->kind == Kind::kSharedSemaphore) {
    record.set_awaited(waits_.forked && !frames.empty() && is_in_openmp(thread)
                           ? SurveyedThread::OPENMP_TEAM
                           : SurveyedThread::NATIVE_CODE);
  } else if (primitive->kind == Kind::kSimpleQueue) {
    record.set_awaited(SurveyedThread::QUEUE_ITEM);
  } else {
    read_lock(thread, *primitive);
  }
}

ProcessWaits WaitReader::read() && {
  for (std::size_t thread = 0; thread < threads_.size(); ++thread) {
    ThreadWait& wait = waits_.threads[thread];
    if (!wait.wait) continue;
    const Frames frames = frames_of(*threads_[thread]);
    if (wait.wait->kind == SyscallWait::kFutex) {
      read_private_wait(thread);
    } else if (wait.wait->kind != SyscallWait::kSharedFutex) {
      wait.shared = shared_wait_in(wait.wait->kind, frames);
    } else if (const auto values = values_of(thread);
               // Only multiprocessing's semaphores are known to stay in a job.
               !values.empty() &&
               awaited_primitive(objects_, values.back(), wait.wait->address)) {
      wait.shared = awaited_in(frames, SurveyedThread::SHARED_LOCK);
    }
  }
  return std::move(waits_);
}

}  // namespace

std::optional<arch::UntimedWait> lasting_wait_of(TargetThread& thread,
                                                 Nanos asleep_by) {
  if (!thread.sleeps() || thread.probe().asleep_since() > asleep_by) return {};
  // It sleeps in epoll, but all that it tells the job is that a child exited.
  if (is_in_fork_server_loop(frames_of(thread))) {
    return arch::UntimedWait{SyscallWait::kChild};
  }
  return untimed_wait_of(thread.probe());
}

bool is_fork_server(const Target& target) {
  const cpython::Stack* main = target.threads().main_stack();
  return main != nullptr && is_in_fork_server_loop(main->frames);
}

bool has_thread_that_may_be_hung(Target& target, Nanos asleep_by) {
  return std::ranges::any_of(target.threads().by_tid(), [&](auto& entry) {
    auto& [tid, thread] = entry;
    const Frames frames = frames_of(thread);
    if (frames.empty() || tid == target.process().pid()) return false;
    const auto wait = lasting_wait_of(thread, asleep_by);
    if (!wait || wait->kind != SyscallWait::kFutex || is_in_idle_loop(frames)) {
      return false;
    }
    const Blocking blocking = blocking_in(frames);
    return blocking.innermost != BlockingCall::kCondition ||
           blocking.outermost == BlockingCall::kFuture;
  });
}

ProcessWaits waits_of(Target& target, Nanos asleep_by) {
  return WaitReader(target, asleep_by).read();
}

ProcessWaits waits_of(const os::Process& process) {
  ProcessWaits waits{.process = &process};
  std::vector<pid_t> tids = process.threads();
  if (std::ssize(tids) > kMaxUnsampledThreads) tids.clear();
  for (const pid_t tid : tids) {
    ThreadWait& wait = waits.threads.emplace_back();
    wait.probe = &waits.probes.emplace_back(process, tid);
    wait.record.set_tid(tid);
    wait.record.set_native(true);
    if (wait.probe->look() != os::ThreadProbe::State::kBlocked) continue;
    wait.wait = untimed_wait_of(*wait.probe);
    if (!wait.wait) continue;
    if (wait.wait->kind == SyscallWait::kFutex) {
      wait.record.set_awaited(SurveyedThread::NATIVE_CODE);
    }
    wait.shared = shared_wait_in(wait.wait->kind, {});
  }
  return waits;
}

}  // namespace gpuprof::sampling
