// Turns a thread's events into its stack at each moment.
#pragma once

#include <functional>
#include <map>

#include "lib/profile/traces/trace.h"

namespace gpuprof::profile::traces {

// A thread's stack is its open events in the order of their starts. They need
// not end in the reverse order: a `with record_function()` begins in one Python
// function and ends in another.
class Nester {
 public:
  struct Listener {
    // In order, and never for an empty stack or an empty time.
    std::function<void(Nanos start, Nanos end, profile::StackId)> span;
    // `callers` is without the event.
    std::function<void(const HostEvent&, profile::StackId callers)> begin;
  };

  Nester(profile::StackTree& stacks, const std::vector<CallSite>& call_sites)
      : stacks_(stacks), call_sites_(call_sites) {}

  void nest(std::vector<HostEvent> events, const Listener& listener);

  // Events that stacks lack, for all or a part of their time.
  std::uint64_t too_deep() const { return too_deep_; }
  std::uint64_t tangled() const { return tangled_; }

 private:
  struct Open {
    const HostEvent* event;
    profile::StackId stack;
    Nanos first_end;  // Of this event and those around it.
  };

  profile::StackId current() const;
  profile::StackId callers_of(const HostEvent& event);
  profile::StackId open(const HostEvent& event);
  void close_first();
  void advance(Nanos time, const Listener& listener);

  profile::StackTree& stacks_;
  const std::vector<CallSite>& call_sites_;
  std::map<std::pair<profile::FrameId, std::uint32_t>, profile::FrameId>
      frames_at_sites_;
  std::vector<Open> open_;
  std::vector<const HostEvent*> still_open_;
  Nanos now_ = 0;
  std::size_t restacks_left_ = 0;
  std::uint64_t too_deep_ = 0;
  std::uint64_t tangled_ = 0;
};

}  // namespace gpuprof::profile::traces
