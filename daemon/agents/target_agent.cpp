#include "daemon/agents/target_agent.h"

#include <algorithm>
#include <utility>

#include "daemon/agents/injection/hazards.h"
#include "daemon/agents/injection/injection.h"
#include "lib/base/text.h"
#include "lib/frameworks/names.h"

namespace gpuprof::agents {
namespace {

// An agent sends a batch twice a second, even if it is empty.
constexpr Nanos kLongestSilence = 3 * kSecond;
constexpr Nanos kMinReportedLateness = 20 * kMillisecond;

// The target's agent must be loaded.
AgentAddress address_of(const sampling::Target& target) {
  return {target.process(), *target.agent().endpoint(), target.runtime()};
}

std::optional<std::string> other_injected_tool(const os::Process& process) {
  constexpr std::string_view kVariable = "CUDA_INJECTION64_PATH=";
  for (const std::string& entry : process.environment()) {
    if (entry.starts_with(kVariable) && entry.size() > kVariable.size() &&
        entry.find(control::kAgentFileStem) == std::string::npos) {
      return std::string(base_name(entry));
    }
  }
  return std::nullopt;
}

}  // namespace

bool is_agent_busy(const sampling::Target& target,
                   const sampling::Options& options) {
  const auto& endpoint = target.agent().endpoint();
  return endpoint && endpoint->busy != 0 &&
         (options.snapshot || !AgentFeed::can_join(address_of(target)));
}

TargetAgent::TargetAgent(const AgentContext& context,
                         const sampling::Target& target)
    : context_(context),
      pid_(target.process().pid()),
      is_requested_(std::ranges::count(context.options.targets.pids, pid_) >
                    0) {}

void TargetAgent::update(sampling::Target& target, notices::Notices& notices) {
  const Needs needs = needs_of(target);
  look_for_obstacles(target, needs);
  check_missing(target, needs);
  check_late_start(notices);
  if (!is_settled_ && context_.options.agent &&
      try_to_connect(target, needs, notices)) {
    is_settled_ = true;
    obstacle_.reset();
  }
}

TargetAgent::Needs TargetAgent::needs_of(const sampling::Target& target) {
  const discovery::AgentPresence& agent = target.agent();
  // On the CPU the agent only adds to the samples, so it is missed only where
  // it was asked for.
  const bool wants_operators =
      context_.options.shapes || context_.options.inject || agent.is_ready();
  // Any Python has the pool "host", but a job's small helpers are not worth an
  // injection.
  const bool has_events =
      agent.uses_cuda() || (agent.uses_pytorch() && wants_operators) ||
      (context_.options.memory &&
       (agent.uses_pytorch() || is_requested_ || agent.is_ready()));
  if (has_events && !is_fork_) is_fork_ = target.process().is_fork();
  // A fork has its parent's libraries, whether or not it uses them. But once it
  // starts CUDA, it has the driver's threads.
  const bool runs_cuda =
      !is_settled_ && agent.uses_cuda() &&
      target.threads().has_thread_named(frameworks::kCudaDriverThread);
  return {has_events, runs_cuda,
          has_events && (!*is_fork_ || is_requested_ || runs_cuda)};
}

// Why a preloaded agent would never start its thread.
void TargetAgent::look_for_obstacles(const sampling::Target& target,
                                     const Needs& needs) {
  if (target.agent().uses_cuda() && !std::exchange(checked_other_tool_, true) &&
      needs.needs_agent) {
    if (auto tool = other_injected_tool(target.process())) {
      obstacle_ = notices::OtherToolInjected{pid_, std::move(*tool)};
    }
  }
  if (needs.needs_agent && context_.options.memory &&
      target.agent().is_asleep() &&
      !std::exchange(checked_fork_hazard_, true)) {
    if (const auto hazard = fork_hazard(target)) {
      obstacle_ = notices::AgentUnsafe{pid_, *hazard, false};
    }
  }
}

void TargetAgent::check_missing(const sampling::Target& target,
                                const Needs& needs) {
  // An injected agent that a fork has inherited does not wake when CUDA starts.
  const bool has_agent = target.agent().endpoint() &&
                         !(needs.runs_cuda && target.agent().is_asleep());
  if (has_agent || context_.options.inject) {
    is_missing_ = false;
  } else if (needs.needs_agent && !is_settled_) {
    is_missing_ = true;
  }
}

// Without a notice, the GPU would seem to have been idle until then.
void TargetAgent::check_late_start(notices::Notices& notices) {
  if (!is_due_at_start_ || !feed_ || feed_->started_at() == 0) return;
  is_due_at_start_ = false;
  const Nanos lateness =
      feed_->started_at() - std::max(context_.opens, context_.begun);
  if (lateness >= kMinReportedLateness) {
    notices.emplace_back(notices::AgentLate{pid_, lateness});
  }
}

bool TargetAgent::try_to_connect(sampling::Target& target, const Needs& needs,
                                 notices::Notices& notices) {
  const sampling::Options& options = context_.options;
  const discovery::AgentPresence& agent = target.agent();
  if (options.inject && !agent.is_ready() &&
      (needs.needs_agent || is_requested_) &&
      !std::exchange(tried_injection_, true)) {
    try {
      inject(target, options.symbolizer);
    } catch (const Error& error) {
      notices.emplace_back(
          notices::InjectionFailed{pid_, error, must_succeed()});
      return true;
    }
  }
  if (!agent.is_ready()) {
    if (agent.endpoint() && agent.endpoint()->error != 0) {
      obstacle_ = notices::AgentCannotListen{pid_, agent.endpoint()->error};
    }
    return false;
  }
  if (!needs.has_events && !options.inject && !options.snapshot) return false;
  if (is_agent_busy(target, options)) {
    obstacle_ = notices::AgentBusy{pid_};
    return false;
  }
  try {
    connect(target, notices);
  } catch (const Error& error) {
    notices.emplace_back(
        notices::AgentUnreachable{pid_, error, must_succeed()});
  }
  return true;
}

WindowRequest TargetAgent::window_request() const {
  const sampling::Options& options = context_.options;
  // So that a suspended daemon does not leave the job traced for ever.
  const Nanos deadline = std::max(now(), context_.opens) + options.duration +
                         kAgentStartTimeout + kAgentEndTimeout;
  return {.memory = options.memory,
          .native_stacks = options.native_events,
          .shapes = options.shapes,
          .snapshot = options.snapshot,
          .opens = context_.opens,
          .deadline = options.duration == 0 ? 0 : deadline};
}

void TargetAgent::connect(sampling::Target& target, notices::Notices& notices) {
  auto hazard = descriptor_hazard(target);
  if (!hazard && !context_.options.snapshot) hazard = deadlock_hazard(target);
  if (hazard) {
    notices.emplace_back(notices::AgentUnsafe{pid_, *hazard, must_succeed()});
    return;
  }
  context_.sink.push(target.introduce());
  const WindowRequest request = window_request();
  feed_ = std::make_unique<AgentFeed>(address_of(target), request,
                                      target.record().id(), context_.sink);
  is_due_at_start_ =
      context_.opens != 0 && (context_.begun == 0 || now() < context_.opens);
  if (auto lack = feed_->shortfall(request)) notices.push_back(*lack);
  if (request.shapes && address_of(target).endpoint.revision !=
                            control::AgentEndpoint::kNeverWaitsInLaunch) {
    notices.emplace_back(notices::AgentLacksShapes{pid_});
  }
}

void TargetAgent::reap(notices::Notices& notices) {
  if (!feed_ || !feed_->has_ended()) return;
  if (const auto& failure = feed_->failure()) notices.push_back(*failure);
  feed_.reset();
}

void TargetAgent::ask_to_end() {
  if (feed_) feed_->ask_to_end();
}

void TargetAgent::finish(Nanos asked_at, notices::Notices& notices) {
  if (obstacle_) notices.push_back(*obstacle_);
  if (!feed_) return;
  // Silence from before `asked_at` does not count: we may have been suspended.
  while (!feed_->has_ended() && now() < asked_at + kAgentEndTimeout &&
         std::min(feed_->silence(), now() - asked_at) < kLongestSilence) {
    sleep_for(kMillisecond);
  }
  feed_->cancel();
  reap(notices);
}

}  // namespace gpuprof::agents
