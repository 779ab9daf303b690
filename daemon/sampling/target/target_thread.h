#pragma once

#include <memory>
#include <span>
#include <vector>

#include "daemon/sampling/address_space.h"
#include "daemon/sampling/batch.h"
#include "daemon/sampling/bpf/bpf_copier.h"
#include "daemon/sampling/locals/locals_reader.h"
#include "daemon/sampling/modules/module_calls.h"
#include "lib/cpython/interpreters.h"
#include "lib/os/proc/thread_probe.h"
#include "lib/os/ptrace/thread_stopper.h"

namespace gpuprof::sampling {

// An interpreter, with its locks as they were at this tick.
struct InterpreterView {
  cpython::Interpreter interpreter;
  cpython::Locks locks;
};

// What the threads of one target share. It belongs to the sampling thread.
struct TargetContext {
  pid_t pid;
  std::uint32_t process_id;
  os::Memory& memory;
  const cpython::Layout& layout;
  cpython::CodeCache& codes;
  ModuleCatalog& modules;
  AddressSpace* address_space;  // Null without native stacks.
  os::ThreadStopper& stopper;
  BpfCopier* copier;  // If there is one, no thread is stopped.
  // For a dump, where bias does not matter: read a moving stack until it
  // settles.
  bool retry_unsettled;
  LocalsReader* locals = nullptr;  // For a dump that asks for them.
  std::vector<InterpreterView> interpreters = {};
  bool job_stopped = false;  // Or frozen.
  std::uint64_t runs = 0;  // How often a look has found that a thread had run.
};

// One system thread. A tick has two steps, because who is collecting garbage is
// known only once every thread has been observed. It belongs to the sampling
// thread.
class TargetThread {
 public:
  TargetThread(TargetContext& context, v1::Thread record, os::ThreadProbe probe)
      : context_(context),
        record_(std::move(record)),
        probe_(std::move(probe)) {}

  v1::Thread& record() { return record_; }
  const v1::Thread& record() const { return record_; }
  Address pthread() const { return pthread_; }
  bool is_gone() const {
    return condition_.activity == v1::ACTIVITY_GONE && observed_;
  }

  // A thread has several Python states while it is inside a subinterpreter.
  void begin_states() { states_listed_ = 0; }
  void add_state(const cpython::ThreadState& state);
  void end_states();

  // Looks at the system's view of the thread, and at its stacks if it has run.
  // Returns the outcome if that meant trying to stop it.
  std::optional<os::ThreadStopper::Outcome> observe(Nanos time);

  // Whether it has slept so long that it needs no look until its process's CPU
  // clock says so.
  bool is_resting() const { return is_resting_ && read_while_blocked_; }
  // Instead of observe(), for one that is known to be resting still.
  void observe_rest();

  // Reads only the Python stack. For ticks between which no lock has changed.
  void observe_python() {
    read_python(cpython::StackReader::Motion::kMoving, true);
  }

  bool is_last_holder() const { return last_holder_; }
  bool held_gil_in_collection() const { return holder_in_collection_; }
  void set_collecting(bool collecting) { condition_.collecting = collecting; }

  template <typename Predicate>
  bool any_stack(Predicate predicate) const {
    return std::ranges::any_of(readers_, [&](const auto& reader) {
      return predicate(reader->stack());
    });
  }

  // Null for a thread that runs no Python.
  const cpython::Stack* outermost_stack() const {
    return readers_.empty() ? nullptr : &readers_.front()->stack();
  }

  os::ThreadProbe& probe() { return probe_; }
  // Whether it was last seen asleep, other than for the GIL or by a stop, and
  // its stacks were read whole in that sleep.
  bool sleeps() const {
    return condition_.activity == v1::ACTIVITY_BLOCKED &&
           !condition_.unsettled && !condition_.truncated;
  }
  // One for each of its Python states, outermost first.
  std::span<const std::unique_ptr<cpython::StackReader>> readers() const {
    return readers_;
  }

  // Adds what has changed since the last report to the batch.
  void report(SampleBatch& batch);

 private:
  std::optional<os::ThreadStopper::Outcome> observe_native(
      os::ThreadProbe::State& state);
  arch::Registers registers_of_sleeper();
  void copy_stacks(const arch::Registers& registers,
                   cpython::StackReader::Motion motion);
  bool interrupt_if_still_running(Nanos time);
  bool copy_without_stop();
  bool copy_in_interrupt(const BpfCopier::Whereabouts& seen);
  void read_python(cpython::StackReader::Motion motion,
                   bool is_soon_after = false);
  void confirm_python();
  void read_locks(bool afresh);
  void clear_locks();
  void note_locks(const cpython::StackReader& reader,
                  const cpython::Locks& locks);
  void set_activity(os::ThreadProbe::State state);

  TargetContext& context_;
  v1::Thread record_;
  os::ThreadProbe probe_;
  Address pthread_ = 0;
  std::vector<std::unique_ptr<cpython::StackReader>> readers_;
  std::size_t states_listed_ = 0;

  bool observed_ = false;
  bool read_while_blocked_ = false;  // So the stacks hold until it runs again.
  bool is_resting_ = false;
  Nanos awake_until_ = 0;
  // Where it was last interrupted, and until when it is likely to stay there.
  std::optional<BpfCopier::Whereabouts> last_seen_;
  Nanos last_seen_until_ = 0;
  bool last_holder_ = false;
  bool holder_in_collection_ = false;
  Condition condition_;
  std::unique_ptr<symbols::StackCopy> native_;
  std::size_t stack_bytes_ = 0;  // Of the last copy.
  Nanos deep_until_ =
      0;  // Till then, expect more stack than an interrupt copies.

  ModuleCalls modules_;
  std::unique_ptr<v1::Locals> locals_;  // Until they are reported.

  Condition reported_;
  std::size_t reported_depth_ = 0;
  std::size_t kept_frames_ = 0;  // Of those reported.
};

}  // namespace gpuprof::sampling
