#include "daemon/agents/agent_source.h"

#include <algorithm>

namespace gpuprof::agents {
namespace {

// An agent that has just served a window is still switching off, and one that
// has just been woken may wait long for the kernel to grow its descriptor
// table.
constexpr Nanos kBusyTimeout = 2 * kSecond;
// Waits end this long before a set start, so that the window opens on time.
constexpr Nanos kStartMargin = 30 * kMillisecond;

}  // namespace

Nanos AgentSource::deadline_after(Nanos timeout) const {
  const Nanos deadline = now() + timeout;
  return context_.opens == 0
             ? deadline
             : std::min(deadline, context_.opens - kStartMargin);
}

void AgentSource::await_free_agents(
    std::span<sampling::Target* const> targets) const {
  const auto is_unready = [this](const sampling::Target* target) {
    const auto& endpoint = target->agent().endpoint();
    return endpoint && (endpoint->socket == control::AgentEndpoint::kStarting ||
                        is_agent_busy(*target, context_.options));
  };
  for (const Nanos deadline = deadline_after(kBusyTimeout);;
       sleep_for(10 * kMillisecond)) {
    for (sampling::Target* target : targets) target->refresh_agent();
    if (!context_.options.agent || std::ranges::none_of(targets, is_unready) ||
        now() > deadline) {
      return;
    }
  }
}

void AgentSource::begin(std::span<sampling::Target* const> targets, Nanos opens,
                        sampling::SampleBatch& batch) {
  context_.opens = opens;
  await_free_agents(targets);
  review(targets, batch);

  const Nanos deadline = deadline_after(kAgentStartTimeout);
  for (const sampling::Target* target : targets) {
    const TargetAgent& agent = agents_.at(target->record().id());
    while (agent.is_starting() && now() < deadline && !target->is_stopped()) {
      sleep_for(kMillisecond);
    }
  }
  context_.begun = now();
}

void AgentSource::review(std::span<sampling::Target* const> targets,
                         sampling::SampleBatch& batch) {
  std::map<std::uint32_t, TargetAgent> live;
  for (sampling::Target* target : targets) {
    const std::uint32_t id = target->record().id();
    live.insert(agents_.extract(id));
    TargetAgent& agent = live.try_emplace(id, context_, *target).first->second;
    agent.update(*target, batch.notices);
    if (agent.is_missing()) {
      without_agent_[id] = agent.pid();
    } else {
      without_agent_.erase(id);
    }
  }
  // The rest have ended. Workers come and go without end, so keep few of them.
  std::erase_if(agents_, [](const auto& entry) {
    return !entry.second.has_more_to_report();
  });
  agents_.merge(live);
  for (auto& [id, agent] : agents_) agent.reap(batch.notices);
}

void AgentSource::end(sampling::SampleBatch& batch) {
  for (auto& [id, agent] : agents_) agent.ask_to_end();
  const Nanos asked_at = now();
  for (auto& [id, agent] : agents_) agent.finish(asked_at, batch.notices);
  agents_.clear();
  report_missing(batch.notices);
}

void AgentSource::report_missing(notices::Notices& notices) const {
  const sampling::Options& options = context_.options;
  if (without_agent_.empty() || !options.agent) return;
  notices::AgentMissing missing{
      {}, options.snapshot, options.memory, options.shapes};
  for (const auto& [id, pid] : without_agent_) missing.pids.push_back(pid);
  notices.emplace_back(std::move(missing));
}

}  // namespace gpuprof::agents
