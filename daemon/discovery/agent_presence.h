#pragma once

#include <optional>
#include <vector>

#include "lib/control/agent_endpoint.h"
#include "lib/os/memory.h"
#include "lib/os/proc/process.h"

namespace gpuprof::discovery {

// Whether a target has loaded CUDA, PyTorch and the agent. It belongs to the
// sampling thread.
class AgentPresence {
 public:
  AgentPresence(const os::Process& process, os::Memory& memory)
      : process_(process), memory_(memory) {}

  // Cheap while the process loads no library.
  void refresh(const os::Status& status);

  bool uses_cuda() const { return uses_cuda_; }
  bool uses_pytorch() const { return uses_pytorch_; }
  // Empty without an agent. The contents are the target's, and untrusted.
  const std::optional<control::AgentEndpoint>& endpoint() const {
    return endpoint_;
  }
  bool is_ready() const { return endpoint_ && endpoint_->socket > 0; }
  // Loaded, but without its thread.
  bool is_asleep() const { return endpoint_ && endpoint_->socket == 0; }
  // The function that starts its thread, or zero.
  Address entry() const { return entry_; }

 private:
  // A process may have loaded the agent twice: preloaded, and injected.
  struct Copy {
    Address endpoint;
    Address entry;
  };

  void find_copies();

  const os::Process& process_;
  os::Memory& memory_;
  std::uint64_t library_kib_ = 0;
  bool uses_cuda_ = false;
  bool uses_pytorch_ = false;
  std::vector<Copy> copies_;
  std::optional<control::AgentEndpoint> endpoint_;
  Address entry_ = 0;
};

}  // namespace gpuprof::discovery
