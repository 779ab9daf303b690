#pragma once

#include <atomic>
#include <memory>
#include <thread>

#include "daemon/sampler/target.h"

namespace gpuprof::gpu {

// One agent's stream for one window, with a thread that reads it.
class AgentLink {
 public:
  // Called on the link's thread. While it blocks, the agent drops events.
  class Reader {
   public:
    virtual ~Reader() = default;
    virtual void take(v1::AgentBatch batch) = 0;
    virtual void take_end(std::optional<Error> failure) = 0;
  };

  // Throws Error if the target's agent cannot be reached. Past `deadline`,
  // unless it is zero, the agent ends the window by itself.
  AgentLink(const sampler::Target& target, const sampler::Options& options,
            Nanos deadline, Reader& reader);
  AgentLink(const AgentLink&) = delete;
  AgentLink& operator=(const AgentLink&) = delete;
  ~AgentLink();

  // Zero while it is we who keep it waiting.
  Nanos silence() const;

  void move_deadline(Nanos deadline);
  void ask_to_end();

 private:
  struct Call;

  void receive(Reader& reader);
  std::optional<Error> failure(bool had_events) const;

  pid_t pid_;
  std::unique_ptr<Call> call_;
  std::atomic<Nanos> listening_since_ = now();
  std::jthread thread_;
};

}  // namespace gpuprof::gpu
