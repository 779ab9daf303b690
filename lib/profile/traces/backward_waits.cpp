#include "lib/profile/traces/backward_waits.h"

#include <algorithm>

#include "lib/capture/markers.h"

namespace gpuprof::profile::traces {

bool BackwardWaits::is_on_autograd_thread(StackId stack) const {
  return stack != kEmptyStack &&
         stacks_.frame(stacks_.frames(stack).front()).traits.landmark ==
             frameworks::Landmark::kAutogradNode;
}

void BackwardWaits::note(const HostEvent& event, StackId callers) {
  // Checkpointing calls backward() again, from within autograd.
  if (stacks_.frame(event.frame).traits.landmark ==
          frameworks::Landmark::kAutogradEngineCall &&
      !is_on_autograd_thread(callers)) {
    waits_.push_back({event.start, event.end, callers});
  }
}

void BackwardWaits::index() {
  std::ranges::sort(waits_, {}, &Wait::start);
  Nanos last_end = 0;
  for (Wait& wait : waits_) {
    wait.alone_from = last_end;
    last_end = std::max(last_end, wait.end);
  }
  is_indexed_ = true;
}

StackId BackwardWaits::complete(StackId stack, Nanos time) {
  if (!is_indexed_) index();
  const auto later = std::ranges::upper_bound(waits_, time, {}, &Wait::start);
  if (later == waits_.begin()) return stack;
  const Wait& wait = *std::prev(later);
  if (time < wait.alone_from || time >= wait.end) return stack;

  const auto [entry, added] =
      completed_.try_emplace({wait.stack, stack}, stack);
  if (added && is_on_autograd_thread(stack)) {
    entry->second = stacks_.push(
        wait.stack, stacks_.intern({.name = std::string(capture::kInferred)}));
    for (const FrameId frame : stacks_.frames(stack)) {
      entry->second = stacks_.push(entry->second, frame);
    }
  }
  return entry->second;
}

}  // namespace gpuprof::profile::traces
