#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "daemon/discovery/process_tree.h"
#include "daemon/sampling/target/capture_context.h"
#include "daemon/sampling/target/target_thread.h"
#include "lib/cpython/objects.h"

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
  void set_stopped(bool stopped) { context_.job_stopped = stopped; }

  void find_new_threads();

  // A cheap tick, which reads only the threads that hold a GIL. Returns false,
  // having added nothing, if the tick needs observe() and report() instead.
  bool sample_gil_holders(SampleBatch& batch, Nanos time);
  // Reads every thread. With native stacks this stops those that run.
  void observe(SampleBatch& batch, Nanos time);
  // Adds what observe() found changed, and forgets the threads that are gone.
  void report(SampleBatch& batch);

  // Whether there are threads that update_names() has yet to describe.
  bool has_new_threads() const { return !unreported_.empty(); }
  // Describes new threads, and those that Python has renamed. The system's
  // names of other threads take a file each, so reading them again is optional.
  void update_names(Descriptions& descriptions, bool with_system_names);

  void add_async_tasks(SampleBatch& batch);
  // If the main program has ended in an exception.
  void add_crash(SampleBatch& batch);

 private:
  bool locks_changed();
  void list_python_threads();
  TargetThread* thread_of(const cpython::ThreadState& state);
  void find_collector();

  CaptureContext& capture_;
  const discovery::PythonProgram& program_;
  const cpython::Objects& objects_;
  cpython::CodeCache codes_;
  ModuleCatalog modules_;
  TargetContext context_;

  std::map<pid_t, TargetThread> threads_;
  std::unordered_map<pid_t, TargetThread*> by_namespace_tid_;
  std::vector<TargetThread*> last_holders_;  // Of each interpreter's GIL.
  std::vector<v1::Thread> unreported_;
  pid_t collector_ = 0;  // The thread that is collecting garbage.
  Nanos observed_ = 0;
  bool refusal_reported_ = false;
};

}  // namespace gpuprof::sampling
