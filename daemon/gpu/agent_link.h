#pragma once

#include <atomic>
#include <memory>
#include <thread>

#include "daemon/sampler/target.h"

namespace gpuprof::gpu {

// One agent's stream for one window, with a thread that passes it on.
class AgentLink {
 public:
  // Throws Error if the target's agent cannot be reached. Past `limit`, unless
  // it is zero, the agent ends the window by itself.
  AgentLink(const sampler::Target& target, const sampler::Options& options,
            Nanos limit, sampler::BatchSink& sink);
  AgentLink(const AgentLink&) = delete;
  AgentLink& operator=(const AgentLink&) = delete;
  ~AgentLink();

  bool has_started() const { return started_; }
  bool has_ended() const { return ended_; }
  // Zero while it is we who keep it waiting.
  Nanos silence() const;

  void ask_to_end();
  void cancel();

  // Once it has ended: what is missing, if anything.
  std::optional<Error> failure() const;

 private:
  struct Call;

  void receive(sampler::BatchSink& sink);

  pid_t pid_;
  std::uint32_t process_;
  Nanos clock_offset_;
  std::unique_ptr<Call> call_;
  std::atomic<bool> started_ = false;
  std::atomic<bool> ended_ = false;
  bool had_events_ = false;
  std::atomic<Nanos> listening_since_ = now();
  std::jthread thread_;
};

}  // namespace gpuprof::gpu
