#include "daemon/sampling/target/thread_set.h"

#include "daemon/sampling/locals/stack_locals.h"
#include "lib/base/text.h"
#include "lib/cpython/tasks/async_tasks.h"
#include "lib/cpython/tasks/greenlets.h"
#include "lib/frameworks/torch/operator_names.h"
#include "lib/os/ptrace/refusal.h"

namespace gpuprof::sampling {
namespace {

// At higher rates, threads that have not touched the GIL are looked at this
// often.
constexpr Nanos kObservationPeriod = kMillisecond;
// Threads are listed on any sign of a new one, and this often anyway.
constexpr Nanos kListingPeriod = 250 * kMillisecond;
// A new thread takes a moment to put its id into its state.
constexpr Nanos kThreadStartTime = 100 * kMillisecond;

bool is_in_finalizer(const cpython::Stack& stack) {
  return std::ranges::any_of(stack.frames, [](const cpython::Frame& frame) {
    return frame.code->name == "__del__";
  });
}

}  // namespace

ThreadSet::ThreadSet(CaptureContext& capture,
                     const discovery::PythonProgram& program,
                     const cpython::Objects& objects, std::uint32_t process_id,
                     AddressSpace* address_space)
    : capture_(capture),
      program_(program),
      objects_(objects),
      memory_(program.image.memory()),
      codes_(memory_, program.runtime),
      modules_(objects, program.runtime, program.image, program.process.pid(),
               process_id),
      context_{.pid = program.process.pid(),
               .process_id = process_id,
               .memory = memory_,
               .layout = program.runtime.layout,
               .codes = codes_,
               .modules = modules_,
               .address_space = address_space,
               .stopper = capture.stopper,
               .copier = capture.copier.get(),
               .retry_unsettled = capture.options.single_sample},
      rest_watch_(program.process.pid()) {
  if (!capture.options.single_sample) {
    codes_.read_self_of([](std::string_view file, std::string_view name) {
      return frameworks::kModuleEntry.is(file, name);
    });
  }
  if (capture.options.locals) {
    context_.locals =
        &locals_.emplace(program.process, objects, capture.locals_bytes_left);
  }
  find_new_threads();
  list_python_threads();
}

bool ThreadSet::has_python_thread() const {
  return std::ranges::any_of(
      threads_, [](const auto& entry) { return entry.second.pthread() != 0; });
}

bool ThreadSet::has_thread_named(std::string_view prefix) const {
  return std::ranges::any_of(threads_, [prefix](const auto& entry) {
    return entry.second.record().name().starts_with(prefix);
  });
}

const cpython::Stack* ThreadSet::main_stack() const {
  const auto main = threads_.find(context_.pid);
  return main == threads_.end() ? nullptr : main->second.outermost_stack();
}

void ThreadSet::set_stopped(bool stopped) {
  if (std::exchange(context_.job_stopped, stopped) != stopped) {
    is_outdated_ = true;
  }
}

bool ThreadSet::find_new_threads() {
  const std::size_t before = threads_.size();
  for (const pid_t tid : program_.process.threads()) {
    if (threads_.contains(tid)) continue;
    const auto status = program_.process.thread_status(tid);
    if (!status || status->thread_ended()) continue;

    v1::Thread record;
    record.set_id(++capture_.last_id);
    record.set_process(context_.process_id);
    record.set_tid(tid);
    record.set_namespace_tid(status->namespace_pid);
    record.set_name(valid_utf8(status->name));
    unreported_.push_back(record);
    by_namespace_tid_[status->namespace_pid] =
        &threads_
             .try_emplace(tid, context_, record,
                          os::ThreadProbe(program_.process, tid))
             .first->second;
  }
  return threads_.size() > before;
}

TargetThread* ThreadSet::thread_of(const cpython::ThreadState& state) {
  if (const auto found = by_namespace_tid_.find(state.tid);
      found != by_namespace_tid_.end()) {
    return found->second;
  }
  // CPython does not record the id before 3.11, and early 3.11 not after a
  // fork.
  for (const Address offset : arch::kPthreadTidOffsets) {
    const auto found = by_namespace_tid_.find(
        context_.memory.value<pid_t>(state.pthread + offset).value_or(0));
    if (found != by_namespace_tid_.end()) return found->second;
  }
  return nullptr;
}

void ThreadSet::list_python_threads() {
  auto interpreters =
      cpython::list_interpreters(context_.memory, program_.runtime);
  // The list changes under the walk when a thread starts or ends.
  if (!interpreters) {
    interpreters =
        cpython::list_interpreters(context_.memory, program_.runtime);
  }
  if (!interpreters) return;

  context_.interpreters.clear();
  for (auto& [tid, thread] : threads_) thread.begin_states();
  for (cpython::Interpreter& interpreter : *interpreters) {
    for (const cpython::ThreadState& state : interpreter.threads) {
      if (TargetThread* thread = thread_of(state)) thread->add_state(state);
    }
    context_.interpreters.push_back({std::move(interpreter), {}});
  }
  for (auto& [tid, thread] : threads_) thread.end_states();
}

bool ThreadSet::has_newer_states() const {
  const std::vector<InterpreterView>& views = context_.interpreters;
  return views.empty() ||
         std::ranges::any_of(views, [&](const InterpreterView& view) {
           return cpython::has_newer_states(context_.memory, program_.runtime,
                                            view.interpreter,
                                            views.back().interpreter.address);
         });
}

void ThreadSet::follow_threads(Nanos time) {
  if (time - followed_ < kObservationPeriod) return;
  followed_ = time;
  const bool is_due = time >= next_listing_;
  if (is_due) next_listing_ = time + kListingPeriod;
  const bool saw_birth =
      std::exchange(births_, capture_.births) != capture_.births;
  if (((is_due || saw_birth) && find_new_threads()) || has_newer_states()) {
    unsettled_until_ = time + kThreadStartTime;
  }
  if (is_due || time < unsettled_until_) list_python_threads();
}

bool ThreadSet::locks_changed() {
  bool changed = false;
  for (auto& [interpreter, locks] : context_.interpreters) {
    const cpython::Locks current = cpython::read_locks(
        context_.memory, program_.runtime.layout, interpreter);
    changed = std::exchange(locks, current) != current || changed;
  }
  return changed;
}

// Only a GIL's holder changes its frames, so while no lock changes hands the
// cost does not depend on how many threads there are.
bool ThreadSet::sample_gil_holders(SampleBatch& batch, Nanos time) {
  if (time - observed_ >= kObservationPeriod || capture_.options.native ||
      program_.runtime.version.free_threaded) {
    return false;
  }
  if (is_at_rest_) return true;
  memory_.begin_round();
  const bool is_enough = !locks_changed();
  if (is_enough) {
    for (TargetThread* thread : last_holders_) thread->observe_python();
    modules_.check_if_due(batch, time);
    for (TargetThread* thread : last_holders_) thread->report(batch);
  }
  memory_.end_round();
  return is_enough;
}

bool ThreadSet::is_at_rest(Nanos time) {
  observed_ = time;
  // The first look needs a baseline too, but threads that all run need none.
  resting_may_have_run_ =
      (resting_ == 0 && runs() > 0) || !rest_watch_.all_rest_on(threads_);
  is_at_rest_ = !resting_may_have_run_ && resting_ == threads_.size() &&
                !is_outdated_ && module_generation_ == modules_.generation();
  return is_at_rest_;
}

void ThreadSet::observe(SampleBatch& batch, Nanos time) {
  is_outdated_ = false;
  module_generation_ = modules_.generation();
  follow_threads(time);
  locks_changed();
  for (auto& [tid, thread] : threads_) {
    if (thread.is_resting() && !resting_may_have_run_) {
      thread.observe_rest();
    } else if (thread.observe(time) == os::ThreadStopper::Outcome::kRefused &&
               !refusal_reported_) {
      if (const auto refusal =
              os::explain_stop_refusal(program_.process, tid)) {
        batch.notices.emplace_back(
            notices::StopRefused{context_.pid, *refusal});
        refusal_reported_ = true;
      }
    }
  }
  modules_.check_if_due(batch, time);
}

void ThreadSet::report(SampleBatch& batch) {
  find_collector();
  last_holders_.clear();
  resting_ = 0;
  for (auto& [tid, thread] : threads_) {
    thread.report(batch);
    if (thread.is_resting()) ++resting_;
    if (thread.is_gone()) {
      const auto entry =
          by_namespace_tid_.find(thread.record().namespace_tid());
      if (entry != by_namespace_tid_.end() && entry->second == &thread) {
        by_namespace_tid_.erase(entry);
      }
    } else if (thread.is_last_holder()) {
      last_holders_.push_back(&thread);
    }
  }
  std::erase_if(threads_,
                [](const auto& entry) { return entry.second.is_gone(); });
}

// CPython records that a collection is under way, but not by whom. It is the
// GIL's holder, unless the collector has run Python code and lost the GIL
// there.
void ThreadSet::find_collector() {
  std::vector<Address> callbacks;
  bool collecting = false;
  // Whether the GIL has changed hands since the locks were read. The collector
  // may then have left its callback.
  bool gil_moved = false;
  for (const auto& [interpreter, locks] : context_.interpreters) {
    if (!locks.collecting) continue;
    collecting = true;
    gil_moved = gil_moved ||
                locks.switches != cpython::read_locks(context_.memory,
                                                      program_.runtime.layout,
                                                      interpreter)
                                      .switches;
    std::ranges::copy(cpython::gc_callback_code(objects_, interpreter),
                      std::back_inserter(callbacks));
  }
  const auto is_in_callback = [&](const cpython::Stack& stack) {
    return std::ranges::any_of(stack.frames, [&](const cpython::Frame& frame) {
      return std::ranges::count(callbacks, frame.code->address) > 0;
    });
  };

  pid_t in_callback = 0;
  pid_t in_finalizer = 0;
  for (const auto& [tid, thread] : threads_) {
    if (collecting && thread.any_stack(is_in_callback)) in_callback = tid;
    if (collecting && thread.any_stack(is_in_finalizer)) in_finalizer = tid;
  }
  // Without a GIL, the collector shows itself only while it stops the world.
  if (!collecting || !program_.runtime.version.free_threaded) collector_ = 0;
  for (const auto& [tid, thread] : threads_) {
    // Any thread may be in a finalizer, so that leaves the question open.
    if (thread.held_gil_in_collection() && !gil_moved &&
        (in_finalizer == 0 || in_finalizer == tid)) {
      collector_ = tid;
    }
  }
  if (in_callback != 0) collector_ = in_callback;
  for (auto& [tid, thread] : threads_) thread.set_collecting(tid == collector_);
}

void ThreadSet::describe_new_threads(Descriptions& descriptions) {
  std::ranges::move(unreported_, std::back_inserter(descriptions.threads));
  unreported_.clear();
  // Where all sleep, none is about to end, and the LabelReader is soon enough.
  if (interpreter() == 0 || !has_awake_threads()) return;
  std::vector<ThreadName> names = to_be_named();
  read_thread_names(objects_, interpreter(), context_.pid, nullptr, names);
  if (program_.image.is_current()) rename(names, descriptions);
}

std::vector<ThreadName> ThreadSet::to_be_named() const {
  std::vector<ThreadName> names;
  names.reserve(threads_.size());
  for (const auto& [tid, thread] : threads_) {
    names.push_back({tid, thread.pthread()});
  }
  return names;
}

void ThreadSet::rename(const std::vector<ThreadName>& names,
                       Descriptions& descriptions) {
  for (const auto& [tid, pthread, name] : names) {
    const auto found = threads_.find(tid);
    // A thread that has begun to run Python since has a better name by now.
    if (name.empty() || found == threads_.end() ||
        found->second.pthread() != pthread ||
        found->second.record().name() == name) {
      continue;
    }
    found->second.record().set_name(name);
    descriptions.threads.push_back(found->second.record());
  }
}

void ThreadSet::add_async_tasks(SampleBatch& batch) {
  const std::size_t before = batch.tasks.size();
  const auto add = [&](std::vector<cpython::Task> tasks) {
    for (cpython::Task& task : tasks) {
      std::optional<v1::Locals> locals;
      if (locals_) locals = locals_of_task(*locals_, codes_, task);
      batch.tasks.push_back(
          {context_.process_id, std::move(task), std::move(locals)});
    }
  };
  bool has_all_greenlets = true;
  for (const InterpreterView& view : context_.interpreters) {
    add(cpython::suspended_tasks(objects_, codes_, view.interpreter));
    auto greenlets =
        cpython::parked_greenlets(objects_, codes_, view.interpreter);
    add(std::move(greenlets.tasks));
    has_all_greenlets = has_all_greenlets && greenlets.is_whole;
  }
  if (!program_.image.is_current()) {
    batch.tasks.resize(before);
  } else if (!has_all_greenlets) {
    batch.notices.emplace_back(notices::GreenletsIncomplete{
        context_.pid, program_.runtime.version.free_threaded});
  }
}

void ThreadSet::add_crash(SampleBatch& batch) {
  const cpython::Stack* stack = main_stack();
  if (stack == nullptr) return;
  auto exception =
      cpython::uncaught_exception(objects_, codes_, interpreter(), *stack);
  if (exception && program_.image.is_current()) {
    batch.crashes.emplace_back(context_.process_id, std::move(*exception));
  }
}

}  // namespace gpuprof::sampling
