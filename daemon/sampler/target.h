#pragma once

#include <map>
#include <memory>
#include <unordered_map>

#include "daemon/sampler/agent_presence.h"
#include "daemon/sampler/options.h"
#include "daemon/sampler/shared_process.h"
#include "daemon/sampler/target_thread.h"
#include "lib/os/proc/freezer.h"
#include "lib/os/proc/program_image.h"

namespace gpuprof::sampler {

// What the targets of one capture share.
struct CaptureContext {
  const Options& options;
  os::ThreadStopper stopper = {};
  os::Freezer freezer = {};
  ModuleCache modules = {};
  int targets = 0;
  std::uint32_t last_id = 0;  // Of processes and threads.
};

// One Python program in one process, from our attaching until it execs or
// exits.
class Target {
 public:
  // `process` and `image` must outlive the target.
  Target(CaptureContext& capture, const os::Process& process,
         os::ProgramImage& image, const cpython::Runtime& runtime);

  const v1::Process& record() const { return record_; }
  const os::Process& process() const { return process_; }
  os::ProgramImage& image() const { return image_; }
  const cpython::Runtime& runtime() const { return runtime_; }
  const cpython::Objects& objects() const { return objects_; }
  // The main one, or zero.
  Address interpreter() const {
    return context_.interpreters.empty()
               ? 0
               : context_.interpreters.front().interpreter.address;
  }
  const AgentPresence& agent() const { return agent_; }
  SharedProcess& shared() { return shared_; }
  void refresh_agent(const os::Status& status);

  // A vfork() child sees its parent's interpreter, but has no thread in it.
  bool has_python_thread() const;

  // By a signal or by its cgroup, when it was last described.
  bool is_stopped() const { return context_.job_stopped; }
  bool is_frozen() const { return frozen_; }
  bool has_thread_named(std::string_view prefix) const;

  void find_new_threads();
  void note_child_with_rank() { has_child_with_rank_ = true; }

  void sample(Batch& batch, Nanos time);

  // The slower work that is due before a batch is handed on: names, labels and
  // mappings.
  void describe(Batch& batch, const os::Status& status, Nanos time);

  // What the recorder must know before the events of this target's agent.
  Batch introduce();

  void add_async_tasks(Batch& batch);

  // Whether the process still runs this program. If not, takes back whatever
  // was read since it last did, and the target must be dropped.
  [[nodiscard]] bool confirm(Batch& batch);
  bool has_ended() const { return ended_; }
  void end(Batch& batch);

 private:
  bool locks_changed();
  void list_python_threads();
  TargetThread* thread_of(const cpython::ThreadState& state);
  void observe_all(Batch& batch);
  void note_stop(const os::Status& status, Nanos time);
  void find_collector();
  void name_threads(Batch& batch, bool all);
  void label();
  void report_record(Batch& batch);

  CaptureContext& capture_;
  const os::Process& process_;
  os::ProgramImage& image_;
  cpython::Runtime runtime_;
  cpython::Objects objects_;
  cpython::CodeCache codes_;
  std::optional<AddressSpace> address_space_;
  AgentPresence agent_;
  SharedProcess shared_;
  TargetContext context_;

  v1::Process record_;
  std::string reported_record_;
  std::map<pid_t, TargetThread> threads_;
  std::unordered_map<pid_t, TargetThread*> by_namespace_tid_;
  std::vector<TargetThread*> last_holders_;
  std::vector<v1::Thread> unreported_threads_;
  pid_t collector_ = 0;

  Nanos observed_ = 0;
  Nanos attached_ = now();
  Nanos next_naming_ = 0;
  // Counted from the start of the capture.
  std::optional<std::uint64_t> sampled_tick_;
  std::uint64_t unconfirmed_tick_ = 0;
  bool has_child_with_rank_ = false;
  bool refusal_reported_ = false;
  bool missing_files_reported_ = false;
  bool frozen_ = false;
  bool freeze_reported_ = false;
  bool ended_ = false;
};

}  // namespace gpuprof::sampler
