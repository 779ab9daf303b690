#pragma once

#include "daemon/gpu/agent_hub.h"

namespace gpuprof::gpu {

// One agent's events for one capture, with a thread that passes them on.
class AgentFeed {
 public:
  // Whether another capture of this program has the agent's window open.
  static bool can_join(const sampler::Target& target);

  // Joins that window, or else opens one. Nothing from before `opens` is passed
  // on. Otherwise as AgentLink's.
  AgentFeed(const sampler::Target& target, const sampler::Options& options,
            Nanos opens, Nanos deadline, sampler::BatchSink& sink);
  AgentFeed(const AgentFeed&) = delete;
  AgentFeed& operator=(const AgentFeed&) = delete;
  ~AgentFeed();

  // What was asked for, and the window that was joined does not have.
  std::optional<Error> shortfall(const sampler::Options& options) const;

  Nanos started_at() const { return hub_->started_at(); }  // Zero until then.
  bool has_ended() const { return ended_; }
  // Zero while it is we who keep it waiting.
  Nanos silence() const { return is_passing_on_ ? 0 : hub_->silence(); }

  void ask_to_end() { hub_->close(seat_); }
  void cancel();

  // Once it has ended: what is missing, if anything.
  std::optional<Error> failure() const { return seat_->failure; }

 private:
  void pass_on(sampler::BatchSink& sink);

  pid_t pid_;
  std::uint32_t process_;
  std::shared_ptr<AgentHub> hub_;
  AgentHub::Seat seat_;
  std::atomic<bool> is_passing_on_ = false;
  std::atomic<bool> ended_ = false;
  std::jthread thread_;
};

}  // namespace gpuprof::gpu
