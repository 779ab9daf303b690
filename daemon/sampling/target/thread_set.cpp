#include "daemon/sampling/target/thread_set.h"

#include "lib/base/text.h"
#include "lib/frameworks/torch/operator_names.h"
#include "lib/os/ptrace/refusal.h"

namespace gpuprof::sampling {
namespace {

// At higher rates, threads that have not touched the GIL are looked at this
// often.
constexpr Nanos kObservationPeriod = kMillisecond;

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
      codes_(program.image.memory(), program.runtime),
      modules_(objects, program.runtime, program.image, program.process.pid(),
               process_id),
      context_{.pid = program.process.pid(),
               .process_id = process_id,
               .memory = program.image.memory(),
               .layout = program.runtime.layout,
               .codes = codes_,
               .modules = modules_,
               .address_space = address_space,
               .stopper = capture.stopper,
               .retry_unsettled = capture.options.single_sample} {
  if (!capture.options.single_sample) {
    codes_.read_self_of([](std::string_view file, std::string_view name) {
      return frameworks::kModuleEntry.is(file, name);
    });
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

void ThreadSet::find_new_threads() {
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
      program_.runtime.version.free_threaded || locks_changed()) {
    return false;
  }
  for (TargetThread* thread : last_holders_) {
    thread->observe_python();
    modules_.check_if_due(batch, time);
    thread->report(batch);
  }
  return true;
}

void ThreadSet::observe(SampleBatch& batch, Nanos time) {
  observed_ = time;
  list_python_threads();
  locks_changed();
  for (auto& [tid, thread] : threads_) {
    if (thread.observe() == os::ThreadStopper::Outcome::kRefused &&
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
  for (auto& [tid, thread] : threads_) {
    thread.report(batch);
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

void ThreadSet::update_names(Descriptions& descriptions,
                             bool with_system_names) {
  std::ranges::move(unreported_, std::back_inserter(descriptions.threads));
  unreported_.clear();
  if (interpreter() == 0) return;

  const auto names = cpython::thread_names(objects_, interpreter());
  const std::size_t before = descriptions.threads.size();
  for (auto& [tid, thread] : threads_) {
    std::string name;
    // threading calls a thread that C code started "Dummy-N". Its system name
    // says more.
    if (const auto found = names.find(thread.pthread());
        found != names.end() && !found->second.starts_with("Dummy-")) {
      name = found->second;
    } else if (tid == context_.pid && names.empty()) {
      name = "MainThread";  // As threading will call it, once it is imported.
    } else if (with_system_names && thread.pthread() == 0) {
      name = valid_utf8(
          program_.process.thread_status(tid).value_or(os::Status{}).name);
    }
    if (name.empty() || name == thread.record().name()) continue;
    thread.record().set_name(name);
    descriptions.threads.push_back(thread.record());
  }
  if (!program_.image.is_current()) descriptions.threads.resize(before);
}

void ThreadSet::add_async_tasks(SampleBatch& batch) {
  const std::size_t before = batch.tasks.size();
  for (const InterpreterView& view : context_.interpreters) {
    for (cpython::AsyncTask& task :
         cpython::suspended_tasks(objects_, codes_, view.interpreter)) {
      batch.tasks.emplace_back(context_.process_id, std::move(task));
    }
  }
  if (!program_.image.is_current()) batch.tasks.resize(before);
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
