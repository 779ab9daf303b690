#pragma once

#include <map>

#include "daemon/agents/target_agent.h"
#include "daemon/sampling/loop/event_source.h"

namespace gpuprof::agents {

// Adds the events of its targets' agents to a capture. It belongs to the
// sampling thread; the events reach the sink from each agent's feed thread.
class AgentSource final : public sampling::EventSource {
 public:
  // The arguments must outlive it.
  AgentSource(const sampling::Options& options, sampling::BatchSink& sink)
      : context_{options, sink} {}

  void begin(std::span<sampling::Target* const> targets, Nanos opens,
             sampling::SampleBatch& batch) override;
  void review(std::span<sampling::Target* const> targets,
              sampling::SampleBatch& batch) override;
  void end(sampling::SampleBatch& batch) override;

 private:
  Nanos deadline_after(Nanos timeout) const;
  void await_free_agents(std::span<sampling::Target* const> targets) const;
  void report_missing(notices::Notices& notices) const;

  AgentContext context_;
  // Both by the target's id.
  std::map<std::uint32_t, TargetAgent> agents_;
  std::map<std::uint32_t, pid_t> without_agent_;  // Also targets that ended.
};

}  // namespace gpuprof::agents
