// Captures in memory: their sums by stack, and a timeline that refers to those.
#pragma once

#include <istream>
#include <limits>
#include <map>
#include <optional>

#include "lib/capture/notices.h"
#include "lib/profile/compile/compiled.h"
#include "lib/profile/devices/device_use.h"
#include "lib/profile/distributed/collectives.h"
#include "lib/profile/gpu_time.h"
#include "lib/profile/locals/locals.h"
#include "lib/profile/memory.h"
#include "lib/profile/operator_calls.h"
#include "lib/profile/recording/recording.h"
#include "lib/profile/sources/source_text.h"
#include "lib/profile/stack_tree.h"
#include "lib/profile/timeline.h"
#include "lib/profile/usage/usage.h"

namespace gpuprof::v1 {
class Process;
}  // namespace gpuprof::v1

namespace gpuprof::profile {

struct DroppedEvents {
  std::uint64_t gpu = 0;
  std::uint64_t host = 0;

  std::uint64_t all() const { return gpu + host; }
};

struct Process {
  std::string host;
  int pid = 0;
  int namespace_pid = 0;
  int parent_pid = 0;
  unsigned uid = 0;
  std::vector<std::string> command;
  std::string python_version;
  std::optional<int> rank;
  std::string job;
  std::string role;
  bool cuda = false;
  std::string agent;
  bool pytorch = false;
  bool is_remote = false;   // Then `host` is as the user named it.
  std::size_t capture = 0;  // In Profile::captures.
  // What it takes to start it again. Known only where it uses CUDA.
  std::string executable = {};
  std::string directory = {};
  std::vector<std::string> variables = {};  // As NAME=VALUE.
  std::string snapshot_file = {};  // One of PyTorch's, which tells no pid.
  DroppedEvents dropped = {};
  Usage usage = {};
};

struct Thread {
  std::size_t process = 0;
  int tid = 0;
  int namespace_tid = 0;
  std::string name;
};

enum class Activity { kRunning, kBlocked, kGilWait, kStopped, kUnknown };

// What a sample says besides its stack.
struct State {
  Activity activity = Activity::kUnknown;
  bool holds_gil = false;
  std::string syscall;

  auto operator<=>(const State&) const = default;
};

// All the samples of one thread with one stack in one state.
struct Cell {
  std::uint32_t thread = 0;
  StackId stack = kEmptyStack;
  std::uint32_t state = 0;
  std::uint64_t samples = 0;
  std::uint64_t time_ns = 0;
};

enum class Source { kGpu, kCall, kRange };

struct EventType {
  enum class Kind {
    kKernel,
    kCopy,
    kMemset,
    kLaunch,
    kSync,
    kOtherCall,
    kRange
  };

  Source source = Source::kGpu;
  Kind kind = Kind::kKernel;
  FrameId frame = 0;
  std::uint32_t device = 0;
  std::uint32_t stream = 0;
  std::uint32_t graph = 0;
  std::vector<std::uint32_t> grid;
  std::vector<std::uint32_t> block;

  auto operator<=>(const EventType&) const = default;
};

// All the events of one type that one thread caused from one stack.
struct EventCell {
  std::uint32_t thread = 0;
  StackId stack = kEmptyStack;  // With the event itself on top.
  std::uint32_t type = 0;
  std::uint64_t count = 0;
  std::uint64_t time_ns = 0;
  std::uint64_t bytes = 0;
};

// One GPU as one process uses it.
struct Gpu {
  std::size_t process = 0;
  std::optional<std::uint32_t> ordinal = {};  // Only an agent knows it.
  std::string uuid;
  std::string name;
  GpuTime time = {};
  DeviceUse use;
};

// A suspended asyncio task or a parked greenlet.
struct Task {
  std::size_t process = 0;
  std::string name;
  StackId stack = kEmptyStack;
  bool is_greenlet = false;
  Locals locals = {};
};

// The main program of a process has ended in an exception. Unless the recorder
// has its exit, it lives on.
struct Crash {
  std::size_t process = 0;
  std::string exception;
  std::string message;
  StackId traceback = kEmptyStack;
};

struct Notice {
  std::string text;
  std::string fix = {};
  bool target_failed = false;
  // What logic may branch on. Only the notices stored in a capture have these.
  capture::NoticeCode code = capture::NoticeCode::kUnspecified;
  int pid = 0;  // The process that it is about, if there is one.
};

// Of the sampler's ticks, for whole captures whatever the time range.
struct Timing {
  std::uint64_t ticks = 0;
  std::uint64_t late = 0;
  std::uint64_t throttled = 0;
  std::uint64_t cpu_throttled = 0;
  std::uint64_t unsampled_ns = 0;
  std::uint64_t pauses = 0;
  std::uint64_t interrupts = 0;  // The pauses that were not stops.
  std::uint64_t paused_ns = 0;
  std::uint64_t longest_pause_ns = 0;
  bool used_bpf = false;  // For native stacks, in any capture.
  bool used_ptrace = false;
};

struct Profile {
  StackTree stacks;
  std::vector<Capture> captures;
  std::vector<Process> processes;
  std::vector<Thread> threads;
  std::vector<State> states;
  std::vector<Cell> cells;
  std::vector<EventType> event_types;
  std::vector<EventCell> events;
  std::vector<OperatorCell> operators;
  Timeline timeline;
  std::vector<Gpu> gpus;
  std::vector<MemoryPool> pools;
  std::uint64_t snapshots = 0;
  std::uint64_t memory_events = 0;
  DroppedEvents dropped;  // Of all processes.
  // Still queued or running after the window, and so not missing from it.
  std::uint64_t unfinished_gpu_events = 0;
  std::vector<Task> tasks;
  std::map<std::size_t, Locals> locals;  // By thread.
  std::vector<Crash> crashes;
  Recording recording;
  Distributed distributed;
  Sources sources;
  Compiled compiled;
  std::vector<Notice> notices;
  Timing timing;
  Nanos duration = 0;        // Of the longest capture.
  Nanos start_realtime = 0;  // Of the first capture.
  double rate_hz = 0;        // The highest that was asked for.
  bool stopped_early = false;

  // Of all the captures that took samples in a window. Zero without any.
  double reached_rate_hz() const;
  // Null unless they were read.
  const Locals* locals_of(const Thread& thread) const;
  // Whether it is all from PyTorch's own memory snapshots.
  bool is_of_snapshot_files() const;
};

// From the start of each capture.
struct TimeRange {
  Nanos from = 0;
  Nanos to = std::numeric_limits<Nanos>::max();
};

struct LoadOptions {
  TimeRange range = {};
  bool memory_events = false;  // Keep each one, rather than only sums.
  bool timeline = true;  // Without it, size follows the distinct stacks alone.
  // The packages and folders that are the user's. Empty: the entry point tells.
  std::vector<std::string> own = {};
};

// These throw Error for what is no capture. Damage becomes a notice.
Profile load_profile(const std::vector<std::string>& paths,
                     const LoadOptions& options = {});
Profile load_profile(std::istream& input, const std::string& name,
                     const LoadOptions& options = {});

Process to_process(const v1::Process& record);

}  // namespace gpuprof::profile
