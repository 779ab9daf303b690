#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "daemon/discovery/process_tree.h"
#include "daemon/sampling/target/capture_context.h"
#include "daemon/sampling/target/rest_watch.h"
#include "daemon/sampling/target/target_thread.h"
#include "lib/cpython/objects.h"
#include "lib/os/read_ahead.h"

namespace gpuprof::sampling {

// The threads of one target, and the interpreters that they run in. It belongs
// to the sampling thread.
class ThreadSet {
 public:
  // The arguments must outlive it. `address_space` is null without native
  // stacks.
  ThreadSet(CaptureContext& capture, const discovery::PythonProgram& program,
            const cpython::Objects& objects, std::uint32_t process_id,
            AddressSpace* address_space);
  ThreadSet(const ThreadSet&) = delete;
  ThreadSet& operator=(const ThreadSet&) = delete;

  // The main one, or zero.
  Address interpreter() const {
    return context_.interpreters.empty()
               ? 0
               : context_.interpreters.front().interpreter.address;
  }
  std::map<pid_t, TargetThread>& by_tid() { return threads_; }
  ModuleCatalog& modules() { return modules_; }
  bool has_python_thread() const;
  bool has_thread_named(std::string_view prefix) const;
  // The main thread's, in its outermost interpreter. Null if it has none.
  const cpython::Stack* main_stack() const;

  bool is_stopped() const { return context_.job_stopped; }
  void set_stopped(bool stopped);

  bool has_awake_threads() const { return resting_ < threads_.size(); }
  // It stays the same for as long as no thread is found to have run.
  std::uint64_t runs() const { return context_.runs; }

  // A cheap tick, which reads only the threads that hold a GIL. Returns false,
  // having added nothing, if the tick needs observe() and report() instead.
  bool sample_gil_holders(SampleBatch& batch, Nanos time);
  // Whether no thread can have changed since the last tick, so that this one
  // needs neither observe() nor report().
  bool is_at_rest(Nanos time);
  // Reads the threads that may have run. With ptrace, this stops those that do.
  void observe(SampleBatch& batch, Nanos time);
  // Adds what observe() found changed, and forgets the threads that are gone.
  void report(SampleBatch& batch);

  bool has_new_threads() const { return !unreported_.empty(); }
  void describe_new_threads(Descriptions& descriptions);
  std::vector<ThreadName> to_be_named() const;
  // Describes those whose names have changed.
  void rename(const std::vector<ThreadName>& names, Descriptions& descriptions);

  // Suspended asyncio tasks and parked greenlets.
  void add_async_tasks(SampleBatch& batch);
  // If the main program has ended in an exception.
  void add_crash(SampleBatch& batch);

 private:
  bool locks_changed();
  bool find_new_threads();
  void list_python_threads();
  bool has_newer_states() const;
  void follow_threads(Nanos time);
  TargetThread* thread_of(const cpython::ThreadState& state);
  void find_collector();

  CaptureContext& capture_;
  const discovery::PythonProgram& program_;
  const cpython::Objects& objects_;
  os::ReadAhead memory_;
  cpython::CodeCache codes_;
  ModuleCatalog modules_;
  std::optional<LocalsReader> locals_;
  TargetContext context_;

  std::map<pid_t, TargetThread> threads_;
  std::unordered_map<pid_t, TargetThread*> by_namespace_tid_;
  std::vector<TargetThread*> last_holders_;  // Of each interpreter's GIL.
  std::vector<v1::Thread> unreported_;
  pid_t collector_ = 0;  // The thread that is collecting garbage.
  Nanos observed_ = 0;

  RestWatch rest_watch_;
  std::size_t resting_ = 0;  // How many threads rest.
  bool resting_may_have_run_ = true;
  bool is_at_rest_ = false;
  // Whether resting threads' samples may change, though they have not run.
  bool is_outdated_ = false;
  std::uint64_t module_generation_ = 0;

  std::uint64_t births_ = 0;  // The capture's, at the last listing of threads.
  Nanos followed_ = 0;
  Nanos next_listing_ = 0;
  Nanos unsettled_until_ = 0;  // Till then, Python's lists are read every tick.
  bool refusal_reported_ = false;
};

}  // namespace gpuprof::sampling
