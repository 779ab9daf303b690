#pragma once

#include "daemon/agents/stream/agent_hub.h"
#include "daemon/sampling/batch.h"

namespace gpuprof::agents {

// One agent's events for one capture, which its own thread, "agent-feed",
// passes from the hub to the sink. The object belongs to the sampling thread.
class AgentFeed {
 public:
  // Whether another capture of this program has the agent's window open.
  static bool can_join(const AgentAddress& agent);

  // Joins that window, or else opens one. `process` is the target's id in the
  // capture. Throws Error if the agent cannot be reached.
  AgentFeed(const AgentAddress& agent, const WindowRequest& request,
            std::uint32_t process, sampling::BatchSink& sink);
  AgentFeed(const AgentFeed&) = delete;
  AgentFeed& operator=(const AgentFeed&) = delete;
  ~AgentFeed();

  // What was asked for, and the window that was joined does not have.
  std::optional<notices::Notice> shortfall(const WindowRequest& request) const;

  Nanos started_at() const { return hub_->started_at(); }  // Zero until then.
  bool has_ended() const { return ended_; }
  // How long the agent has sent nothing. Zero while the sink is full.
  Nanos silence() const { return is_passing_on_ ? 0 : hub_->silence(); }

  void ask_to_end() { hub_->close(subscription_); }
  void cancel();

  // Once it has ended: what is missing, if anything.
  const std::optional<notices::Notice>& failure() const {
    return subscription_->failure;
  }

 private:
  void pass_on(sampling::BatchSink& sink);

  pid_t pid_;
  std::uint32_t process_;
  std::shared_ptr<AgentHub> hub_;
  AgentHub::Subscription subscription_;
  std::atomic<bool> is_passing_on_ = false;
  std::atomic<bool> ended_ = false;
  std::jthread thread_;
};

}  // namespace gpuprof::agents
