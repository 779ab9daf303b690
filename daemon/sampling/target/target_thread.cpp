#include "daemon/sampling/target/target_thread.h"

#include <sys/syscall.h>

namespace gpuprof::sampling {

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
  ++states_listed_;
}

void TargetThread::end_states() {
  if (states_listed_ == readers_.size()) return;
  readers_.resize(states_listed_);
  kept_frames_ = 0;
  read_while_blocked_ = false;
}

void TargetThread::read_python(Motion motion) {
  constexpr int kMaxAttempts = 100;
  const Nanos moving_since = motion == Motion::kMoving ? now() : 0;
  condition_.unsettled = condition_.truncated = false;
  std::size_t outer_frames = 0;
  for (const auto& reader : readers_) {
    const cpython::Stack& stack = reader->stack();
    int attempts = context_.retry_unsettled ? kMaxAttempts : 1;
    do {
      const std::size_t depth = stack.frames.size();
      const std::size_t unchanged = reader->read(motion);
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

void TargetThread::read_locks(bool afresh) {
  last_holder_ = holder_in_collection_ = condition_.holds_gil = false;
  for (const auto& reader : readers_) {
    for (const auto& [interpreter, at_tick] : context_.interpreters) {
      if (interpreter.address != reader->id().interpreter) continue;
      const cpython::Locks locks =
          afresh ? cpython::read_locks(context_.memory, context_.layout,
                                       interpreter)
                 : at_tick;
      if (locks.last_holder != reader->id().address) continue;
      last_holder_ = true;
      condition_.holds_gil = condition_.holds_gil || locks.gil_held;
      holder_in_collection_ = holder_in_collection_ || locks.collecting;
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

std::optional<os::ThreadStopper::Outcome> TargetThread::observe() {
  observed_ = true;
  // Ask before probing, since the thread that holds the stop may release it at
  // any moment.
  const bool has_pending_stop =
      context_.address_space != nullptr &&
      os::ThreadStopper::has_pending_stop(record_.tid());
  State state = probe_.look();
  std::optional<os::ThreadStopper::Outcome> stop;
  read_locks(false);
  if (state != State::kGone &&
      (state != State::kStillBlocked || !read_while_blocked_)) {
    if (context_.address_space != nullptr) {
      stop = observe_native(state);
    } else {
      read_python(Motion::kMoving);
    }
    read_while_blocked_ = state != State::kRunning && !condition_.unsettled &&
                          !condition_.native_missing;
  } else {
    modules_.sight_again_if_outdated(readers_, context_.modules);
  }
  // It is held by a pending stop of ours, and would otherwise be running.
  const bool is_held =
      has_pending_stop && state != State::kGone && probe_.wait().syscall < 0;
  set_activity(is_held && !context_.job_stopped ? State::kRunning : state);
  return stop;
}

std::optional<os::ThreadStopper::Outcome> TargetThread::observe_native(
    State& state) {
  constexpr int kAttempts = 3;
  // Allocate before the stop, which malloc and page faults would lengthen.
  native_ = std::make_unique<symbols::StackCopy>();
  if (state == State::kRunning) {
    native_->bytes.resize(stack_bytes_ + arch::kPageSize);
  }
  const auto copy_stacks = [this](const arch::Registers& registers,
                                  Motion motion) {
    context_.address_space->copy_stack(registers, *native_);
    stack_bytes_ = native_->bytes.size();
    read_python(motion);
    read_locks(true);
  };

  // A stop would fail a sleeping thread's system call, and is not needed.
  condition_.native_missing = false;
  for (int i = 0; i < kAttempts &&
                  (state == State::kBlocked || state == State::kStillBlocked);
       ++i) {
    copy_stacks({probe_.wait().sp, probe_.wait().pc}, Motion::kStill);
    if (probe_.stayed_asleep()) return std::nullopt;
    state = probe_.look();
  }

  std::optional<os::ThreadStopper::Outcome> stop;
  if (state == State::kRunning) {
    stop = context_.stopper.visit(context_.pid, record_.tid(),
                                  [&](const arch::Registers& registers) {
                                    copy_stacks(registers, Motion::kPaused);
                                  });
    if (stop == os::ThreadStopper::Outcome::kVisited) {
      confirm_python();
      return stop;
    }
    if (probe_.look() == State::kGone) state = State::kGone;
  }
  native_.reset();
  condition_.native_missing = true;
  read_python(Motion::kMoving);
  return stop;
}

void TargetThread::report(SampleBatch& batch) {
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
