#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>

#include "daemon/gpu/agent_history.h"
#include "daemon/gpu/agent_link.h"

namespace gpuprof::gpu {

// Shares one agent's window among the captures that overlap with it. The
// window lasts until the last of them has ended. The stream is read as fast as
// the fastest takes it, and a slower one loses events of its own only.
class AgentHub final : private AgentLink::Reader {
 public:
  // One capture's share. Only the hub looks inside.
  struct Inbox {
    Interest interest;
    Nanos deadline = 0;
    std::deque<v1::AgentBatch> queue = {};
    std::size_t bytes = 0;
    Nanos closed_at = 0;  // Since then it has been waiting for its last events.
    int quiet_batches = 0;
    bool is_done = false;
    std::optional<Error> failure = {};
  };
  using Seat = std::list<Inbox>::iterator;

  // As AgentLink's. The first seat is taken before anything can arrive.
  AgentHub(const sampler::Target& target, const sampler::Options& options,
           Nanos opens, Nanos deadline, Seat& seat);

  // Events from `opens` on, or from now if that is later. Empty if the window
  // is ending.
  std::optional<Seat> join(const sampler::Options& options, Nanos opens,
                           Nanos deadline);
  bool is_open() const { return !is_ending_; }

  bool has_memory() const { return has_memory_; }
  bool has_native_frames() const { return has_native_frames_; }
  Nanos clock_offset() const { return clock_offset_; }
  Nanos started_at() const { return started_at_; }  // Zero until then.
  Nanos silence() const { return link_->silence(); }

  // Waits for it. Empty after the last, and then the seat has its failure.
  std::optional<v1::AgentBatch> next(Seat seat);
  // The capture's window is over, and it waits for what is still on its way.
  void close(Seat seat);
  // It waits no longer.
  void cut_off(Seat seat);
  void leave(Seat seat);

 private:
  void take(v1::AgentBatch batch) override;
  void take_end(std::optional<Error> failure) override;
  void deliver(Inbox& inbox, v1::AgentBatch batch);
  void finish_if_complete(Inbox& inbox, bool batch_was_quiet);
  void update_window();

  const pid_t pid_;
  const bool has_memory_;
  const bool has_native_frames_;
  const Nanos clock_offset_;  // To be added to the agent's times.
  std::atomic<Nanos> started_at_ = 0;
  std::atomic<bool> is_ending_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Inbox> inboxes_;
  AgentHistory history_;
  std::optional<AgentLink> link_;  // Last, since its thread uses the rest.
};

}  // namespace gpuprof::gpu
