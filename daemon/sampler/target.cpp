#include "daemon/sampler/target.h"

#include <fmt/core.h>

#include "daemon/sampler/labels.h"
#include "lib/control/limits.h"
#include "lib/os/descriptors.h"
#include "lib/os/ptrace/refusal.h"

namespace gpuprof::sampler {
namespace {

// At higher rates, threads that have not touched the GIL are looked at this
// often.
constexpr Nanos kObservationPeriod = kMillisecond;
constexpr Nanos kNamingPeriod = kSecond;
constexpr int kRestAfterNaming = 10;  // Times its cost, for all targets.

bool is_in_finalizer(const cpython::Stack& stack) {
  return std::ranges::any_of(stack.frames, [](const cpython::Frame& frame) {
    return frame.code->name == "__del__";
  });
}

}  // namespace

Target::Target(CaptureContext& capture, const os::Process& process,
               os::ProgramImage& image, const cpython::Runtime& runtime)
    : capture_(capture),
      process_(process),
      image_(image),
      runtime_(runtime),
      objects_(image.memory(), runtime_.layout),
      codes_(image.memory(), runtime_),
      agent_(process, image.memory()),
      shared_(process.pid()),
      context_{.pid = process.pid(),
               .process_id = ++capture.last_id,
               .memory = image.memory(),
               .layout = runtime_.layout,
               .codes = codes_,
               .address_space = nullptr,
               .stopper = capture.stopper,
               .patient = capture.options.single_sample} {
  const os::Status status = process.status().value_or(os::Status{});
  record_.set_id(context_.process_id);
  record_.set_pid(process.pid());
  record_.set_namespace_pid(status.inner_id);
  record_.set_parent_pid(status.parent);
  record_.set_uid(status.uids[0]);
  record_.set_python_version(runtime.version.text());
  std::size_t room = control::kLongestCommand;
  for (const std::string& word : process.command()) {
    record_.add_command(valid_utf8(word.substr(0, room)) +
                        (word.size() > room ? "..." : ""));
    if (word.size() >= room) break;
    room -= word.size() + 1;
  }
  note_stop(status, now());

  // gVisor cannot stop a running thread either.
  if (capture.options.native && os::ThreadProbe::sees_waits()) {
    context_.address_space = &address_space_.emplace(
        process, image.memory(), capture.modules, runtime.module);
    address_space_->refresh(status, now());
  }
  find_new_threads();
  list_python_threads();
  label();
}

void Target::note_stop(const os::Status& status, Nanos time) {
  frozen_ = status.state != 'R' && capture_.freezer.holds(process_, time);
  context_.job_stopped = status.state == 'T' || frozen_;
}

void Target::refresh_agent(const os::Status& status) {
  agent_.refresh(status);
  if (agent_.uses_cuda() && !record_.cuda()) next_naming_ = 0;
  record_.set_cuda(agent_.uses_cuda());
  record_.set_pytorch(agent_.uses_pytorch());
  record_.set_agent(agent_.is_ready() ? "ready"
                    : agent_.door()   ? "asleep"
                                      : "");
}

bool Target::has_python_thread() const {
  return std::ranges::any_of(
      threads_, [](const auto& entry) { return entry.second.pthread() != 0; });
}

bool Target::has_thread_named(std::string_view prefix) const {
  return std::ranges::any_of(threads_, [prefix](const auto& entry) {
    return entry.second.record().name().starts_with(prefix);
  });
}

void Target::find_new_threads() {
  for (const pid_t tid : process_.threads()) {
    if (threads_.contains(tid)) continue;
    const auto status = process_.thread_status(tid);
    if (!status || status->thread_ended()) continue;

    v1::Thread record;
    record.set_id(++capture_.last_id);
    record.set_process(record_.id());
    record.set_tid(tid);
    record.set_namespace_tid(status->inner_id);
    record.set_name(valid_utf8(status->name));
    unreported_threads_.push_back(record);
    by_namespace_tid_[status->inner_id] =
        &threads_
             .try_emplace(tid, context_, record, os::ThreadProbe(process_, tid))
             .first->second;
  }
}

TargetThread* Target::thread_of(const cpython::ThreadState& state) {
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

void Target::list_python_threads() {
  auto interpreters = cpython::list_interpreters(context_.memory, runtime_);
  // A thread came or went just then.
  if (!interpreters) {
    interpreters = cpython::list_interpreters(context_.memory, runtime_);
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

bool Target::locks_changed() {
  bool changed = false;
  for (auto& [interpreter, locks] : context_.interpreters) {
    const cpython::Locks current =
        cpython::read_locks(context_.memory, runtime_.layout, interpreter);
    changed = std::exchange(locks, current) != current || changed;
  }
  return changed;
}

void Target::sample(Batch& batch, Nanos time) {
  if (!sampled_tick_ && address_space_) {
    shared_.claim_pauses(capture_.options.max_pause);
    batch.code_maps.emplace_back(record_.id(), address_space_->code());
  }
  sampled_tick_ = batch.first_tick + batch.tick();
  // Only a GIL's holder changes its frames, so while no lock changes hands the
  // cost does not depend on how many threads there are.
  if (time - observed_ < kObservationPeriod && !capture_.options.native &&
      !runtime_.version.free_threaded && !locks_changed()) {
    for (TargetThread* thread : last_holders_) {
      thread->observe_python();
      thread->report(batch);
    }
    return;
  }

  observed_ = time;
  if (address_space_) {
    const auto turn = shared_.turn_to_stop();
    observe_all(batch);
  } else {
    observe_all(batch);
  }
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
  // A thread of a pool may be gone again before the batch is handed on.
  if (confirm(batch) && !unreported_threads_.empty()) {
    name_threads(batch, false);
  }
}

void Target::observe_all(Batch& batch) {
  list_python_threads();
  locks_changed();
  for (auto& [tid, thread] : threads_) {
    if (thread.observe() == os::ThreadStopper::Outcome::kRefused &&
        !refusal_reported_) {
      if (const auto refusal = os::explain_stop_refusal(process_, tid)) {
        batch.notify({refusal->code(),
                      refusal->cause() + ", so they have Python stacks only",
                      refusal->fix()});
        refusal_reported_ = true;
      }
    }
  }
}

// CPython records that a collection is under way, but not by whom. It is the
// GIL's holder, unless the collector has run Python code and lost the GIL
// there.
void Target::find_collector() {
  std::vector<Address> callbacks;
  bool collecting = false;
  // Since the locks were read. The collector may then have left its callback.
  bool gil_moved = false;
  for (const auto& [interpreter, locks] : context_.interpreters) {
    if (!locks.collecting) continue;
    collecting = true;
    gil_moved = gil_moved || locks.switches != cpython::read_locks(
                                                   context_.memory,
                                                   runtime_.layout, interpreter)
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
  if (!collecting || !runtime_.version.free_threaded) collector_ = 0;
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

void Target::name_threads(Batch& batch, bool all) {
  std::ranges::move(unreported_threads_, std::back_inserter(batch.threads));
  unreported_threads_.clear();
  if (context_.interpreters.empty()) return;

  const auto names = cpython::thread_names(
      objects_, context_.interpreters.front().interpreter.address);
  const std::size_t before = batch.threads.size();
  for (auto& [tid, thread] : threads_) {
    std::string name;
    // That is what threading calls a thread of C's, whose own name says more.
    if (const auto found = names.find(thread.pthread());
        found != names.end() && !found->second.starts_with("Dummy-")) {
      name = found->second;
    } else if (tid == process_.pid() && names.empty()) {
      name = "MainThread";  // As threading will call it, once it is imported.
    } else if (all && thread.pthread() == 0) {
      name =
          valid_utf8(process_.thread_status(tid).value_or(os::Status{}).name);
    }
    if (name.empty() || name == thread.record().name()) continue;
    thread.record().set_name(name);
    batch.threads.push_back(thread.record());
  }
  if (!image_.is_current()) batch.threads.resize(before);
  // A new thread takes a moment to register its name.
  if (!all) next_naming_ = 0;
}

void Target::label() {
  if (context_.interpreters.empty()) return;
  v1::Process labelled = record_;
  const Address interpreter = context_.interpreters.front().interpreter.address;
  label_from_environment(process_, objects_, interpreter, labelled);
  describe_launch(process_, objects_, interpreter, labelled);
  if (image_.is_current()) record_ = labelled;
}

void Target::describe(Batch& batch, const os::Status& status, Nanos time) {
  refresh_agent(status);
  if (!sampled_tick_) return;
  note_stop(status, time);
  if (frozen_ && !std::exchange(freeze_reported_, true)) {
    batch.notify(
        {ErrorCode::kUnavailable,
         fmt::format("process {} was frozen by its cgroup, and is shown "
                     "as stopped for that time",
                     process_.pid()),
         "thaw it, as with `docker unpause` or `systemctl thaw`"});
  }
  if (address_space_ && address_space_->refresh(status, time) &&
      image_.is_current()) {
    batch.code_maps.emplace_back(record_.id(), address_space_->code());
  }
  if (time >= next_naming_) {
    const Nanos began = now(CLOCK_THREAD_CPUTIME_ID);
    name_threads(batch, true);
    label();
    const Nanos cost = now(CLOCK_THREAD_CPUTIME_ID) - began;
    // Often at first, when a program sets itself up. But among hundreds of
    // processes this could leave no time for samples.
    next_naming_ = time + std::max(std::min(time - attached_, kNamingPeriod),
                                   kRestAfterNaming * cost * capture_.targets);
  }

  if (const auto main = threads_.find(process_.pid()); main != threads_.end()) {
    main->second.any_stack([&](const cpython::Stack& stack) {
      if (const auto role = role_from_stack(stack); !role.empty()) {
        record_.set_role(std::string(role));
      }
      return true;
    });
  }
  if (address_space_ && address_space_->lacks_files() &&
      !std::exchange(missing_files_reported_, true)) {
    const os::OutOfDescriptors lack;
    batch.notify(
        {lack.code(),
         fmt::format("some native frames of process {} are missing: {}",
                     process_.pid(), lack.cause()),
         lack.fix()});
  }
  report_record(batch);
}

void Target::report_record(Batch& batch) {
  v1::Process record = record_;
  // Under Slurm a launcher has a rank variable too, which numbers the nodes.
  if (record.role() == capture::kLauncher) record.clear_rank();
  if (record.role().empty() && record.has_rank()) {
    record.set_role(std::string(capture::kRank));
  }
  if (record.role().empty() && has_child_with_rank_) {
    record.set_role(std::string(capture::kLauncher));
  }
  if (std::string bytes = record.SerializeAsString();
      bytes != reported_record_) {
    reported_record_ = std::move(bytes);
    batch.processes.push_back(std::move(record));
  }
}

Batch Target::introduce() {
  Batch batch;
  report_record(batch);
  if (address_space_) {
    batch.code_maps.emplace_back(record_.id(), address_space_->code());
  }
  return batch;
}

void Target::add_async_tasks(Batch& batch) {
  const std::size_t before = batch.tasks.size();
  for (const InterpreterView& view : context_.interpreters) {
    for (cpython::AsyncTask& task :
         cpython::suspended_tasks(objects_, codes_, view.interpreter)) {
      batch.tasks.emplace_back(record_.id(), std::move(task));
    }
  }
  if (!image_.is_current()) batch.tasks.resize(before);
}

bool Target::confirm(Batch& batch) {
  if (!ended_ && !image_.is_current()) end(batch);
  // Samples before this tick are confirmed, and so are those already in it.
  unconfirmed_tick_ =
      batch.first_tick + batch.tick() +
      (sampled_tick_ == batch.first_tick + batch.tick() ? 1 : 0);
  return !ended_;
}

void Target::end(Batch& batch) {
  if (std::exchange(ended_, true)) return;
  const auto since = static_cast<std::uint32_t>(std::min<std::uint64_t>(
      std::max(unconfirmed_tick_, batch.first_tick) - batch.first_tick,
      batch.tick()));
  std::erase_if(batch.changes, [&](const Change& change) {
    return change.process == record_.id() && change.tick >= since;
  });
  if (sampled_tick_) report_record(batch);
  batch.ended_processes.push_back({record_.id(), since});
}

}  // namespace gpuprof::sampler
