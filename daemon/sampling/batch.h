// What passes to the recording thread. One thread fills a batch, and gives it
// up when it pushes it.
#pragma once

#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "daemon/models/shared_index.h"
#include "daemon/notices/notice.h"
#include "daemon/symbols/generated/perf_map_origin.h"
#include "daemon/symbols/source/source_origin.h"
#include "daemon/symbols/unwind/cfi_stepper.h"
#include "lib/cpython/builtins/uncaught_exception.h"
#include "lib/cpython/runtime.h"
#include "lib/cpython/tasks/task.h"
#include "lib/os/proc/program_image.h"
#include "proto/agent.pb.h"

namespace gpuprof::sampling {

struct Tick {
  Nanos weight = 0;
  Nanos unsampled = 0;
};

// Everything about a sample except its frames.
struct Condition {
  v1::Activity activity = v1::ACTIVITY_GONE;
  long syscall = -1;
  bool holds_gil = false;
  bool collecting = false;
  bool unsettled = false;
  bool truncated = false;
  bool native_missing = false;

  bool operator==(const Condition&) const = default;
};

using SharedModuleName = std::shared_ptr<const models::ModuleName>;

// A Python frame that calls a torch.nn.Module.
struct ModuleCall {
  std::size_t frame = 0;  // From zero for the outermost.
  SharedModuleName name;
};

// A thread's sample, where it differs from the one before.
struct Change {
  std::uint32_t tick = 0;
  std::uint32_t process = 0;
  std::uint32_t thread = 0;
  Condition condition;
  // The thread keeps its outer Python frames, and adds some from
  // SampleBatch::frames.
  std::size_t kept_frames = 0;
  std::size_t first_new_frame = 0;
  std::size_t new_frames = 0;
  std::unique_ptr<symbols::StackCopy> native;  // Null if unchanged.
  std::vector<ModuleCall> modules = {};        // Of the new frames.
};

struct EndedProcess {
  std::uint32_t process;
  std::uint32_t tick;  // The first in which its threads have no samples.
};

struct TaskSample {
  std::uint32_t process = 0;
  cpython::Task task;
  std::optional<v1::Locals> locals = {};
};

// What another thread needs to read the objects of a process.
struct Program {
  pid_t pid = 0;
  os::ProgramImage image;
  cpython::Runtime runtime;
  Address interpreter = 0;
};

// New or changed records. Each replaces any earlier one with its id.
struct Descriptions {
  std::vector<v1::Process> processes;
  std::vector<v1::Thread> threads;
  std::vector<std::pair<std::uint32_t, std::shared_ptr<const symbols::CodeMap>>>
      code_maps;
  std::vector<
      std::pair<std::uint32_t, std::shared_ptr<const symbols::SourceOrigin>>>
      source_origins;
  std::vector<std::pair<std::uint32_t, std::shared_ptr<models::SharedIndex>>>
      module_indices;
  std::vector<
      std::pair<std::uint32_t, std::shared_ptr<const symbols::PerfMapOrigin>>>
      perf_map_origins;
  std::vector<std::pair<std::uint32_t, Program>> pytorch_programs;

  std::size_t bytes() const { return sizeof *this; }
};

// One message of an agent, from its feed thread.
struct AgentEvents {
  pid_t pid = 0;
  std::uint32_t process = 0;
  Nanos clock_offset = 0;  // To be added to its times.
  bool is_last = false;
  v1::AgentBatch batch = {};
  std::size_t batch_bytes = 0;  // In memory. Measured once, since that is slow.

  std::size_t bytes() const { return sizeof *this + batch_bytes; }
};

// What the sampling thread has gathered in a twentieth of a second.
struct SampleBatch {
  std::uint64_t first_tick = 0;  // How many ticks the batches before it had.
  std::vector<Tick> ticks;
  std::vector<Change> changes;
  std::vector<cpython::Frame> frames;
  std::size_t copied_bytes = 0;  // Of native stacks.

  Descriptions descriptions;  // They hold for all of the batch's changes.
  std::vector<EndedProcess> ended_processes;
  std::vector<TaskSample> tasks;
  std::vector<std::pair<std::uint32_t, v1::Locals>> locals;  // Of threads.
  std::vector<v1::DeviceReading> readings;
  std::vector<v1::Usage> usage;
  std::vector<v1::PageCount> page_counts;
  std::vector<v1::Owners> owners;
  std::vector<v1::StepCount> step_counts;
  std::vector<v1::Exit> exits;
  std::vector<std::pair<std::uint32_t, cpython::UncaughtException>> crashes;
  std::optional<v1::WaitSurvey> wait_survey;  // As of the last tick.
  notices::Notices notices;
  v1::Losses losses;

  // In the last batch only.
  std::optional<v1::End::Reason> end;
  Nanos unsampled_end = 0;  // From the last tick to the end of the window.

  // The index of the tick that is being taken.
  std::uint32_t tick() const {
    return static_cast<std::uint32_t>(ticks.size());
  }

  std::size_t bytes() const {
    return sizeof *this + ticks.size() * sizeof(Tick) +
           changes.size() * sizeof(Change) +
           frames.size() * sizeof(cpython::Frame) + copied_bytes;
  }
};

// Descriptions travel alone when an agent's events must not overtake them.
using Batch = std::variant<SampleBatch, Descriptions, AgentEvents>;

// Where batches go. Safe from any thread.
class BatchSink {
 public:
  virtual ~BatchSink() = default;

  // While it is full the sampler takes no samples, and its ticks come late.
  virtual bool is_full() = 0;
  virtual void push(Batch batch) = 0;  // Never waits.

  // Agents' events have room of their own, and so cost no samples.
  virtual void push_when_room(AgentEvents events) = 0;
};

}  // namespace gpuprof::sampling
