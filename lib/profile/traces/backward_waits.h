#pragma once

#include <map>

#include "lib/profile/traces/trace.h"

namespace gpuprof::profile::traces {

// With a GPU, backward passes run on autograd's threads, which have no Python
// frames. As the agent does, this lends their calls the stack of the thread
// that waits in backward(), marked as inferred.
class BackwardWaits {
 public:
  explicit BackwardWaits(profile::StackTree& stacks) : stacks_(stacks) {}

  // For each Python event of one process.
  void note(const HostEvent& event, profile::StackId callers);

  // After all of those. `stack` itself, unless it is autograd's and exactly one
  // thread was waiting.
  profile::StackId complete(profile::StackId stack, Nanos time);

 private:
  bool is_autograds(profile::StackId stack) const;
  void index();

  struct Wait {
    Nanos start;
    Nanos end;
    profile::StackId stack;
    Nanos alone_from = 0;  // When the last of the earlier waits ends.
  };

  profile::StackTree& stacks_;
  std::vector<Wait> waits_;
  bool is_indexed_ = false;
  std::map<std::pair<profile::StackId, profile::StackId>, profile::StackId>
      completed_;
};

}  // namespace gpuprof::profile::traces
