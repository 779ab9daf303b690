#pragma once

#include <memory>

#include "daemon/discovery/agent_presence.h"
#include "daemon/discovery/process_tree.h"
#include "daemon/sampling/shared_process.h"
#include "daemon/sampling/target/capture_context.h"
#include "daemon/sampling/target/exec_guard.h"
#include "daemon/sampling/target/process_record.h"
#include "daemon/sampling/target/thread_set.h"

namespace gpuprof::sampling {

// One Python program in one process, from our attaching until it execs or
// exits. It is made by the Scout, and then belongs to the sampling thread.
class Target {
 public:
  // `capture`, and what `program` refers to, must outlive the target.
  Target(CaptureContext& capture, const discovery::PythonProgram& program,
         const os::Status& status);

  const v1::Process& record() const { return record_.get(); }
  const os::Process& process() const { return program_.process; }
  os::ProgramImage& image() const { return program_.image; }
  const cpython::Runtime& runtime() const { return program_.runtime; }
  const cpython::Objects& objects() const { return objects_; }
  // The main one, or zero.
  Address interpreter() const { return threads_.interpreter(); }
  const ThreadSet& threads() const { return threads_; }
  ThreadSet& threads() { return threads_; }
  const discovery::AgentPresence& agent() const { return agent_; }
  SharedProcess& shared() { return shared_; }
  os::ThreadStopper& stopper() { return capture_.stopper; }

  // By a signal or by its cgroup, when it was last described.
  bool is_stopped() const { return threads_.is_stopped(); }
  bool is_frozen() const { return frozen_; }

  void refresh_agent(const os::Status& status);
  void refresh_agent();
  void note_stop(const os::Status& status, Nanos time);
  void note_child_with_rank() {
    if (record_.note_child_with_rank()) next_description_ = 0;
  }

  void sample(SampleBatch& batch, Nanos time);
  void add_async_tasks(SampleBatch& batch) { threads_.add_async_tasks(batch); }
  void add_crash(SampleBatch& batch) { threads_.add_crash(batch); }

  // The slower work: names, labels and mappings. It is due once a batch, and
  // seldom for a process that has not run.
  bool is_description_due(Nanos time) const;
  void describe(SampleBatch& batch, const os::Status& status, Nanos time);
  // Waits for the labels that are being read, and asks for no more.
  void await_labels();

  // What the recorder must know before the events of this target's agent.
  Descriptions introduce();

  // Whether the process still runs this program. If not, takes back whatever
  // was read since it last did, and the target must be dropped.
  [[nodiscard]] bool confirm(SampleBatch& batch);
  bool has_ended() const { return ended_; }
  void end(SampleBatch& batch);

 private:
  Program program() const;
  bool is_naming_due(Nanos time) const;
  void ask_for_labels();
  void take_labels(Descriptions& descriptions, Nanos time);
  void add_code_map(Descriptions& descriptions);

  CaptureContext& capture_;
  const discovery::PythonProgram program_;
  const cpython::Objects objects_;
  const std::unique_ptr<AddressSpace> address_space_;  // For native stacks.
  ProcessRecord record_;
  ThreadSet threads_;
  discovery::AgentPresence agent_;
  SharedProcess shared_;
  ExecGuard exec_guard_;

  const Nanos attached_ = now();
  Nanos confirmed_ = 0;
  Nanos next_description_ = 0;
  Nanos next_naming_ = 0;
  // ThreadSet::runs(), when each was last read.
  std::uint64_t named_runs_ = 0;
  std::uint64_t mapped_runs_ = 0;
  std::future<Labels> labels_;
  bool is_last_naming_ = false;
  bool frozen_ = false;
  bool freeze_reported_ = false;
  bool missing_files_reported_ = false;
  bool program_reported_ = false;
  bool perf_map_reported_ = false;
  Nanos long_rest_from_ = attached_ + kSecond;
  // Side by side, since they are all that most ticks touch.
  Nanos next_look_ = 0;
  bool ended_ = false;
};

}  // namespace gpuprof::sampling
