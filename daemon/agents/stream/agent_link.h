#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <thread>

#include "daemon/notices/notice.h"
#include "lib/control/agent_endpoint.h"
#include "lib/cpython/runtime.h"
#include "lib/os/proc/process.h"
#include "proto/agent.pb.h"

namespace gpuprof::agents {

// What it takes to call the agent in a process. Nothing keeps the references.
struct AgentAddress {
  const os::Process& process;
  const control::AgentEndpoint& endpoint;
  const cpython::Runtime& python;
};

// What one capture asks of an agent.
struct WindowRequest {
  bool memory = false;
  bool native_stacks = false;
  bool shapes = false;
  bool snapshot = false;  // Instead of events.
  Nanos opens = 0;        // Earlier events are not wanted. Zero: all are.
  // The agent then ends the window by itself. Zero: never.
  Nanos deadline = 0;
};

// The gRPC call to one agent for one window. It owns a thread that reads the
// stream, "agent-link", and one that writes to it. Safe from any thread.
class AgentLink {
 public:
  // Called on the link's thread. While it blocks, the agent drops events.
  class Reader {
   public:
    virtual ~Reader() = default;
    virtual void take(v1::AgentBatch batch) = 0;
    virtual void take_end(std::optional<notices::Notice> failure) = 0;
  };

  // Throws Error if the agent cannot be reached.
  AgentLink(const AgentAddress& agent, const WindowRequest& request,
            Reader& reader);
  AgentLink(const AgentLink&) = delete;
  AgentLink& operator=(const AgentLink&) = delete;
  ~AgentLink();

  // How long the agent has sent nothing. Zero while the reader blocks.
  Nanos silence() const;

  void move_deadline(Nanos deadline);
  void ask_to_end();

 private:
  struct Call;

  void receive(Reader& reader);
  std::optional<notices::Notice> failure(bool had_events) const;

  pid_t pid_;
  std::unique_ptr<Call> call_;
  std::atomic<Nanos> listening_since_ = now();
  std::jthread thread_;
};

}  // namespace gpuprof::agents
