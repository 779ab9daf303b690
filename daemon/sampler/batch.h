// What the sampling thread hands to the recording thread.
#pragma once

#include <memory>
#include <vector>

#include "daemon/symbols/unwind/cfi_stepper.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/cpython/async_tasks.h"
#include "proto/agent.pb.h"

namespace gpuprof::sampler {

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

// A thread's sample, where it differs from the one before.
struct Change {
  std::uint32_t tick = 0;
  std::uint32_t process = 0;
  std::uint32_t thread = 0;
  Condition condition;
  // The thread keeps its outer Python frames, and adds some from Batch::frames.
  std::size_t kept_frames = 0;
  std::size_t first_new_frame = 0;
  std::size_t new_frames = 0;
  std::unique_ptr<symbols::StackCopy> native;  // Null if unchanged.
};

struct EndedProcess {
  std::uint32_t process;
  std::uint32_t tick;  // The first in which its threads have no samples.
};

// One message of an agent.
struct AgentEvents {
  pid_t pid = 0;
  std::uint32_t process = 0;
  Nanos clock_offset = 0;  // To be added to its times.
  bool is_last = false;
  v1::AgentBatch batch = {};
};

struct Batch {
  std::uint64_t first_tick = 0;  // How many ticks the batches before it had.
  std::vector<Tick> ticks;
  std::vector<Change> changes;
  std::vector<cpython::Frame> frames;
  std::size_t copied_bytes = 0;

  // These hold for all of the batch's changes.
  std::vector<v1::Process> processes;
  std::vector<v1::Thread> threads;
  std::vector<std::pair<std::uint32_t, std::shared_ptr<const symbols::CodeMap>>>
      code_maps;

  std::vector<EndedProcess> ended_processes;
  std::vector<std::pair<std::uint32_t, cpython::AsyncTask>> tasks;
  std::vector<v1::Notice> notices;
  v1::Losses losses;
  std::optional<v1::End::Reason> end;
  Nanos unsampled_end = 0;  // From the last tick to the end of the window.

  std::vector<v1::DeviceReading> readings;

  // From the sampler's companion, in batches without ticks.
  std::unique_ptr<AgentEvents> events;

  // The index of the tick that is being taken.
  std::uint32_t tick() const {
    return static_cast<std::uint32_t>(ticks.size());
  }

  std::size_t bytes() const {
    return sizeof(Batch) + ticks.size() * sizeof(Tick) +
           changes.size() * sizeof(Change) +
           frames.size() * sizeof(cpython::Frame) + copied_bytes;
  }

  void notify(const Error& error, bool target_failed = false) {
    v1::Notice& notice = notices.emplace_back();
    notice.set_text(valid_utf8(error.cause()));
    notice.set_fix(valid_utf8(error.fix()));
    notice.set_target_failed(target_failed);
  }
};

// Where batches go.
class BatchSink {
 public:
  virtual ~BatchSink() = default;

  // While it is full the sampler takes no samples, and its ticks come late.
  virtual bool is_full() = 0;
  virtual void push(Batch batch) = 0;

  // For agents' events, from other threads. They have room of their own, and so
  // cost no samples.
  virtual void push_when_room(Batch batch) = 0;
};

}  // namespace gpuprof::sampler
