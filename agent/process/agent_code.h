// Hooks on malloc() are reached from the agent's own code too, and must then do
// nothing: that thread may hold the journal's lock.
#pragma once

#include <utility>

namespace gpuprof::agent {

// Set for good on the agent's threads, and on the job's while they work for it.
inline thread_local constinit bool in_agent_code = false;

class [[nodiscard]] AgentCode {
 public:
  AgentCode() : was_inside_(std::exchange(in_agent_code, true)) {}
  AgentCode(const AgentCode&) = delete;
  AgentCode& operator=(const AgentCode&) = delete;
  ~AgentCode() { in_agent_code = was_inside_; }

 private:
  bool was_inside_;
};

}  // namespace gpuprof::agent
