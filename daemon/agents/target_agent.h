#pragma once

#include <memory>
#include <optional>

#include "daemon/agents/stream/agent_feed.h"
#include "daemon/sampling/target/target.h"

namespace gpuprof::agents {

// What the TargetAgents of one capture share.
struct AgentContext {
  const sampling::Options& options;
  sampling::BatchSink& sink;
  Nanos opens = 0;  // The window's start, if the request set one.
  Nanos begun = 0;  // When the wait for agents ended. Zero until then.
};

// Attaching CUPTI to a busy context can take seconds.
inline constexpr Nanos kAgentStartTimeout = 5 * kSecond;
inline constexpr Nanos kAgentEndTimeout = 20 * kSecond;

// Whether the target's agent serves a capture that this one cannot join.
bool is_agent_busy(const sampling::Target& target,
                   const sampling::Options& options);

// One capture's use of the agent in one target: decides whether it is needed
// and safe, injects it if asked to, and connects. It may outlive the target,
// whose last events come after its end. It belongs to the sampling thread.
class TargetAgent {
 public:
  TargetAgent(const AgentContext& context, const sampling::Target& target);

  // Goes as far towards a connection as the target's state now allows.
  void update(sampling::Target& target, notices::Notices& notices);

  pid_t pid() const { return pid_; }
  // Whether the user is to be told that the target has no agent.
  bool is_missing() const { return is_missing_ && !obstacle_; }
  bool is_starting() const {
    return feed_ && feed_->started_at() == 0 && !feed_->has_ended();
  }
  // Whether there are events to wait for, or an obstacle to report.
  bool has_more_to_report() const { return feed_ || obstacle_; }

  // Lets go of a stream that has ended by itself.
  void reap(notices::Notices& notices);
  void ask_to_end();
  // Waits for the last events, which were asked for at `asked_at`.
  void finish(Nanos asked_at, notices::Notices& notices);

 private:
  // What a target's libraries and threads say.
  struct Needs {
    bool has_events;   // It has loaded a library that the capture traces.
    bool runs_cuda;    // It has the driver's threads.
    bool needs_agent;  // And those libraries are not merely inherited.
  };

  Needs needs_of(const sampling::Target& target);
  void look_for_obstacles(const sampling::Target& target, const Needs& needs);
  void check_missing(const sampling::Target& target, const Needs& needs);
  void check_late_start(notices::Notices& notices);
  // Returns false to be called again later.
  bool try_to_connect(sampling::Target& target, const Needs& needs,
                      notices::Notices& notices);
  void connect(sampling::Target& target, notices::Notices& notices);
  WindowRequest window_request() const;
  bool must_succeed() const { return context_.options.inject && is_requested_; }

  const AgentContext& context_;
  const pid_t pid_;
  const bool is_requested_;      // The user gave its pid.
  std::optional<bool> is_fork_;  // Known once it has events.
  bool checked_other_tool_ = false;
  bool checked_fork_hazard_ = false;
  bool tried_injection_ = false;
  bool is_missing_ = false;
  // It has been connected, or the user has been told why not.
  bool is_settled_ = false;
  // Reported at the capture's end, unless a connection is made before.
  std::optional<notices::Notice> obstacle_;
  std::unique_ptr<AgentFeed> feed_;
  bool is_due_at_start_ = false;  // It was connected before a set start.
};

}  // namespace gpuprof::agents
