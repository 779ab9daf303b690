#include "daemon/sampling/target/target_thread.h"

#include <sys/syscall.h>

#include <list>

#include "daemon/sampling/locals/stack_locals.h"

namespace gpuprof::sampling {
namespace {

// A CPU clock shows a thread's waking only at the scheduler's next tick, so the
// first milliseconds after a rest are missed. A thread that has run within this
// time does not rest, which bounds that error at one such tick in this time.
constexpr Nanos kTimeUntilRest = 2 * kSecond;

}  // namespace

using Motion = cpython::StackReader::Motion;
using State = os::ThreadProbe::State;

void TargetThread::add_state(const cpython::ThreadState& state) {
  pthread_ = state.pthread;
  if (states_listed_ == readers_.size() ||
      readers_[states_listed_]->id() != state.id) {
    end_states();
    readers_.push_back(std::make_unique<cpython::StackReader>(
        context_.memory, context_.layout, context_.codes, state.id));
    read_while_blocked_ = false;
  }
  readers_[states_listed_++]->expect_jit_code(state.may_run_jit_code);
}

void TargetThread::end_states() {
  if (states_listed_ == readers_.size()) return;
  readers_.resize(states_listed_);
  kept_frames_ = 0;
  read_while_blocked_ = false;
}

void TargetThread::read_python(Motion motion, bool is_soon_after) {
  constexpr int kMaxAttempts = 100;
  const Nanos moving_since =
      motion == Motion::kMoving || motion == Motion::kCopied ? now() : 0;
  condition_.unsettled = condition_.truncated = false;
  std::size_t outer_frames = 0;
  for (const auto& reader : readers_) {
    const cpython::Stack& stack = reader->stack();
    int attempts = context_.retry_unsettled ? kMaxAttempts : 1;
    do {
      const std::size_t depth = stack.frames.size();
      const std::size_t unchanged = reader->read(motion, is_soon_after);
      if (unchanged != depth || unchanged != stack.frames.size()) {
        kept_frames_ = std::min(kept_frames_, outer_frames + unchanged);
      }
    } while (stack.unsettled && --attempts > 0);
    outer_frames += stack.frames.size();
    condition_.unsettled = condition_.unsettled || stack.unsettled;
    condition_.truncated = condition_.truncated || stack.truncated;
  }
  modules_.sight(readers_, context_.modules, moving_since);
}

void TargetThread::confirm_python() {
  std::size_t outer_frames = 0;
  for (const auto& reader : readers_) {
    outer_frames += reader->confirm();
    if (!reader->stack().unsettled) continue;
    kept_frames_ = std::min(kept_frames_, outer_frames);
    condition_.unsettled = true;
  }
}

void TargetThread::clear_locks() {
  last_holder_ = holder_in_collection_ = condition_.holds_gil = false;
}

void TargetThread::note_locks(const cpython::StackReader& reader,
                              const cpython::Locks& locks) {
  if (locks.last_holder != reader.id().address) return;
  last_holder_ = true;
  condition_.holds_gil = condition_.holds_gil || locks.gil_held;
  holder_in_collection_ = holder_in_collection_ || locks.collecting;
}

void TargetThread::read_locks(bool afresh) {
  clear_locks();
  for (const auto& reader : readers_) {
    for (const auto& [interpreter, at_tick] : context_.interpreters) {
      if (interpreter.address != reader->id().interpreter) continue;
      note_locks(*reader,
                 afresh ? cpython::read_locks(context_.memory, context_.layout,
                                              interpreter)
                        : at_tick);
    }
  }
}

void TargetThread::set_activity(State state) {
  condition_.syscall = -1;
  if (state == State::kGone || state == State::kRunning) {
    condition_.activity =
        state == State::kGone ? v1::ACTIVITY_GONE : v1::ACTIVITY_RUNNING;
    return;
  }
  const os::ThreadProbe::Wait& wait = probe_.wait();
  const auto waits_on_its_gil = [&](const InterpreterView& view) {
    return wait.arguments[0] - view.interpreter.gil <
           static_cast<Address>(context_.layout.gil_size);
  };
  if (context_.job_stopped) {
    condition_.activity = v1::ACTIVITY_STOPPED;
  } else if (wait.syscall == SYS_futex &&
             std::ranges::any_of(context_.interpreters, waits_on_its_gil)) {
    condition_.activity = v1::ACTIVITY_GIL_WAIT;
    condition_.holds_gil = holder_in_collection_ = false;
  } else {
    condition_.activity = v1::ACTIVITY_BLOCKED;
    condition_.syscall = wait.syscall;
  }
}

std::optional<os::ThreadStopper::Outcome> TargetThread::observe(Nanos time) {
  if (interrupt_if_still_running(time)) return std::nullopt;
  // Ask before probing, since the thread that holds the stop may release it at
  // any moment.
  const bool has_pending_stop =
      context_.address_space != nullptr &&
      os::ThreadStopper::has_pending_stop(record_.tid());
  State state = probe_.look();
  const bool is_first_look = !std::exchange(observed_, true);
  if (state != State::kStillBlocked) {
    ++context_.runs;
    if (!is_first_look || state != State::kBlocked) {
      awake_until_ = time + kTimeUntilRest;
    }
  }
  is_resting_ = time >= awake_until_ && probe_.cpu_time();
  std::optional<os::ThreadStopper::Outcome> stop;
  read_locks(false);
  if (state != State::kGone &&
      (state != State::kStillBlocked || !read_while_blocked_)) {
    if (context_.address_space != nullptr) {
      stop = observe_native(state);
    } else {
      read_python(Motion::kMoving);
    }
    if (context_.locals != nullptr && !locals_) {
      locals_ = std::make_unique<v1::Locals>(
          locals_of_thread(*context_.locals, context_.codes, readers_));
    }
    read_while_blocked_ = state != State::kRunning && !condition_.unsettled &&
                          !condition_.native_missing;
  } else {
    modules_.sight_again_if_outdated(readers_, context_.modules);
  }
  if (is_resting()) {
    for (const auto& reader : readers_) reader->release_copies();
  }
  // It is held by a pending stop of ours, and would otherwise be running.
  const bool is_held =
      has_pending_stop && state != State::kGone && probe_.wait().syscall < 0;
  set_activity(is_held && !context_.job_stopped ? State::kRunning : state);
  return stop;
}

void TargetThread::observe_rest() {
  read_locks(false);
  modules_.sight_again_if_outdated(readers_, context_.modules);
  set_activity(State::kStillBlocked);
}

void TargetThread::copy_stacks(const arch::Registers& registers,
                               Motion motion) {
  context_.address_space->copy_stack(registers, *native_, pthread_);
  stack_bytes_ = native_->bytes.size();
  read_python(motion);
  read_locks(true);
  // A running thread's variables change too fast to be read at any other time.
  if (context_.locals != nullptr && motion == Motion::kPaused) {
    locals_ = std::make_unique<v1::Locals>(
        locals_of_stopped_thread(*context_.locals, readers_));
  }
}

bool TargetThread::copy_in_interrupt(const BpfCopier::Whereabouts& seen) {
  constexpr Nanos kDeepFor = 10 * kSecond;
  AddressSpace& space = *context_.address_space;
  os::CopyPlan plan;
  std::list<std::pair<const cpython::StackReader*, cpython::LockCopy>> locks;
  for (const auto& reader : readers_) {
    reader->add_to(plan);
    for (const InterpreterView& view : context_.interpreters) {
      if (view.interpreter.address != reader->id().interpreter) continue;
      locks.emplace_back(std::piecewise_construct, std::tuple(reader.get()),
                         std::tie(context_.layout, view.interpreter));
      for (os::ReadRequest& request : locks.back().second.requests()) {
        plan.ranges.push_back(&request);
      }
    }
  }
  symbols::StackCopy before;
  if (deep_until_ != 0 && now() < deep_until_) {
    space.copy_stack(seen.registers, before, pthread_);
  }

  std::optional<BpfCopier::Copy> copy;
  int attempts = 3;
  do {
    copy = context_.copier->interrupt(
        context_.pid, record_.tid(), seen,
        space.stack_mapping(seen.registers.sp(), pthread_), plan);
    if (!copy) return false;
    // Python first: its code objects and modules may not last.
    read_python(Motion::kCopied);
  } while (
      --attempts > 0 &&
      std::ranges::any_of(readers_, &cpython::StackReader::copy_was_useless));
  clear_locks();
  for (const auto& [reader, copied] : locks) {
    note_locks(*reader, copied.locks());
  }
  native_->registers = copy->registers;
  native_->start = copy->stack_start;
  native_->bytes.assign(copy->stack.begin(), copy->stack.end());
  if (space.complete_stack(before, *native_, pthread_)) {
    deep_until_ = now() + kDeepFor;
  }
  return true;
}

// It mostly is, and then /proc has nothing to add.
bool TargetThread::interrupt_if_still_running(Nanos time) {
  if (context_.copier == nullptr || context_.address_space == nullptr ||
      condition_.activity != v1::ACTIVITY_RUNNING) {
    return false;
  }
  if (time >= last_seen_until_) {
    os::Fd spare;
    last_seen_ = context_.copier->find(probe_.open_file(spare));
    last_seen_until_ = time + kMillisecond;
  }
  if (!last_seen_ || !last_seen_->is_on_cpu) return false;
  native_ = std::make_unique<symbols::StackCopy>();
  if (!copy_in_interrupt(*last_seen_)) {
    last_seen_.reset();
    native_.reset();
    return false;
  }
  condition_.native_missing = false;
  ++context_.runs;
  awake_until_ = time + kTimeUntilRest;
  return true;
}

// A thread that waits for a CPU stands still, and is read as a sleeping one is.
bool TargetThread::copy_without_stop() {
  // Each fails only if the thread gets or loses its CPU within microseconds.
  constexpr int kAttempts = 8;
  os::Fd spare;
  const int file = probe_.open_file(spare);
  auto seen = context_.copier->find(file);
  for (int i = 0; i < kAttempts && seen; ++i) {
    if (!seen->is_on_cpu) {
      copy_stacks(seen->registers, Motion::kStill);
    } else if (copy_in_interrupt(*seen)) {
      return true;
    }
    const auto earlier = std::exchange(seen, context_.copier->find(file));
    if (seen && seen->has_not_run_since(*earlier)) return true;
  }
  return false;
}

// /proc leaves out the link register, in which a leaf keeps its caller.
arch::Registers TargetThread::registers_of_sleeper() {
  if (arch::kHasLinkRegister && context_.copier != nullptr) {
    os::Fd spare;
    if (const auto seen = context_.copier->find(probe_.open_file(spare))) {
      return seen->registers;
    }
  }
  return {probe_.wait().sp, probe_.wait().pc};
}

std::optional<os::ThreadStopper::Outcome> TargetThread::observe_native(
    State& state) {
  constexpr int kAttempts = 3;
  native_ = std::make_unique<symbols::StackCopy>();

  // A stop would fail a sleeping thread's system call, and is not needed.
  condition_.native_missing = false;
  for (int i = 0; i < kAttempts &&
                  (state == State::kBlocked || state == State::kStillBlocked);
       ++i) {
    copy_stacks(registers_of_sleeper(), Motion::kStill);
    if (probe_.stayed_asleep()) return std::nullopt;
    state = probe_.look();
  }

  std::optional<os::ThreadStopper::Outcome> stop;
  if (state == State::kRunning && context_.copier != nullptr) {
    if (copy_without_stop()) return std::nullopt;
  } else if (state == State::kRunning) {
    // Allocate before the stop, which malloc and page faults would lengthen.
    native_->bytes.resize(stack_bytes_ + arch::kMinPageSize);
    stop = context_.stopper.visit(context_.pid, record_.tid(),
                                  [&](const arch::Registers& registers) {
                                    copy_stacks(registers, Motion::kPaused);
                                  });
    if (stop == os::ThreadStopper::Outcome::kVisited) {
      confirm_python();
      return stop;
    }
  }
  if (state == State::kRunning && probe_.look() == State::kGone) {
    state = State::kGone;
  }
  native_.reset();
  condition_.native_missing = true;
  read_python(Motion::kMoving);
  return stop;
}

void TargetThread::report(SampleBatch& batch) {
  if (locals_) {
    locals_->set_thread(record_.id());
    batch.locals.emplace_back(context_.process_id, std::move(*locals_));
    locals_.reset();
  }
  std::size_t depth = 0;
  for (const auto& reader : readers_) depth += reader->stack().frames.size();
  if (const auto changed = modules_.name(depth, context_.modules)) {
    kept_frames_ = std::min(kept_frames_, *changed);
  }
  if (kept_frames_ == reported_depth_ && depth == reported_depth_ &&
      condition_ == reported_ && !native_) {
    return;
  }

  if (native_) batch.copied_bytes += native_->bytes.capacity();
  batch.changes.push_back({batch.tick(), context_.process_id, record_.id(),
                           condition_, kept_frames_, batch.frames.size(),
                           depth - kept_frames_, std::move(native_),
                           modules_.calls_from(kept_frames_)});
  std::size_t to_skip = kept_frames_;
  for (const auto& reader : readers_) {
    const std::span frames = reader->stack().frames;
    const auto fresh = frames.subspan(std::min(to_skip, frames.size()));
    to_skip -= frames.size() - fresh.size();
    batch.frames.insert(batch.frames.end(), fresh.begin(), fresh.end());
  }
  reported_ = condition_;
  kept_frames_ = reported_depth_ = depth;
}

}  // namespace gpuprof::sampling
