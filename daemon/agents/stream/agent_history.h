#pragma once

#include <array>
#include <limits>
#include <vector>

#include "lib/capture/events.h"
#include "lib/os/clock.h"
#include "proto/agent.pb.h"

namespace gpuprof::agents {

// What one capture wants of a stream that may serve others too.
struct EventFilter {
  static constexpr Nanos kAlways = std::numeric_limits<Nanos>::min();
  static constexpr Nanos kNever = std::numeric_limits<Nanos>::max();

  Nanos from = kAlways;  // On the agent's clock.
  Nanos to = kNever;
  bool without_memory = false;
  bool without_native_stacks = false;

  bool operator==(const EventFilter&) const = default;
};

// What an agent has defined so far, without its events, for a capture that
// joins its stream late. The agent is not trusted: this stays small, and leaves
// invalid data for the recorder to report. The hub's mutex guards it.
class AgentHistory {
 public:
  // The latest starts and ids, on the host and on the GPUs.
  struct Progress {
    Nanos last_call = EventFilter::kAlways;
    Nanos last_work = EventFilter::kAlways;
    std::uint64_t launch_id = 0;
    std::uint64_t work_id = 0;
  };

  void add(const v1::AgentBatch& batch);
  const Progress& progress() const { return progress_; }

  // Batches that repeat the definitions, devices and notices so far.
  std::vector<v1::AgentBatch> replay() const;

  // These two take events out of the batch that was added last. The second
  // takes all, and counts them as dropped.
  void narrow(v1::AgentBatch& batch, const EventFilter& filter) const;
  void drop_events(v1::AgentBatch& batch) const;

 private:
  struct Generation {
    v1::AgentBatch tables;
    std::size_t bytes = 0;
  };

  void add_tables(const v1::AgentBatch& batch);
  void add_progress(const v1::Events& events);
  v1::EventType::Kind kind_of(const capture::Event& event) const;
  std::uint32_t python_part(std::uint32_t stack) const;

  std::array<Generation, 2> generations_;
  std::uint32_t current_ = 0;
  v1::AgentBatch devices_and_notices_;
  Progress progress_;
};

}  // namespace gpuprof::agents
