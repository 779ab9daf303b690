#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>

#include "daemon/agents/stream/agent_history.h"
#include "daemon/agents/stream/agent_link.h"

namespace gpuprof::agents {

// Shares one agent's window among the captures that overlap with it. The window
// lasts until the last of them has ended. The stream is read as fast as the
// fastest takes it, and a slower one loses events of its own only. Safe from
// any thread: its link's thread fills the inboxes, each capture's feed thread
// empties one, and its sampling thread makes the other calls.
class AgentHub final : private AgentLink::Reader {
 public:
  // One capture's queue. Outside the hub, only `failure` may be read.
  struct Inbox {
    EventFilter filter;
    Nanos deadline = 0;
    std::deque<v1::AgentBatch> queue = {};
    std::size_t bytes = 0;
    Nanos closed_at = 0;  // Since then it has been waiting for its last events.
    int quiet_batches = 0;
    bool is_done = false;
    std::optional<notices::Notice> failure = {};
  };
  using Subscription = std::list<Inbox>::iterator;

  // Opens the window that `request` describes, or throws Error if the agent
  // cannot be reached. `first` is set to the caller's subscription, which
  // exists before the stream starts, and so misses nothing.
  AgentHub(const AgentAddress& agent, const WindowRequest& request,
           Subscription& first);

  // Events from `request.opens` on, or from now if that is later. Empty if the
  // window is ending.
  std::optional<Subscription> subscribe(const WindowRequest& request);
  bool is_open() const { return !is_ending_; }

  bool has_memory() const { return has_memory_; }
  bool has_shapes() const { return has_shapes_; }
  bool has_native_stacks() const { return has_native_stacks_; }
  Nanos clock_offset() const { return clock_offset_; }
  Nanos started_at() const { return started_at_; }  // Zero until then.
  Nanos silence() const { return link_->silence(); }

  // Waits for a batch. Empty after the last; `failure` is final from then on.
  std::optional<v1::AgentBatch> next(Subscription subscription);
  // The capture's window is over, and it waits for what is still on its way.
  void close(Subscription subscription);
  // The capture waits no longer.
  void cut_off(Subscription subscription);
  void unsubscribe(Subscription subscription);

 private:
  void take(v1::AgentBatch batch) override;
  void take_end(std::optional<notices::Notice> failure) override;
  void deliver(Inbox& inbox, v1::AgentBatch batch);
  void finish_if_complete(Inbox& inbox, bool batch_was_quiet);
  void update_window();

  const pid_t pid_;
  const bool has_memory_;
  const bool has_shapes_;
  const bool has_native_stacks_;
  const Nanos clock_offset_;  // To be added to the agent's times.
  std::atomic<Nanos> started_at_ = 0;
  std::atomic<bool> is_ending_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Inbox> inboxes_;
  AgentHistory history_;
  std::optional<AgentLink> link_;  // Last, since its thread uses the rest.
};

}  // namespace gpuprof::agents
