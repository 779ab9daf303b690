#pragma once

#include <map>

#include "lib/profile/traces/trace.h"

namespace gpuprof::profile::traces {

// With a GPU, backward passes run on autograd's threads, which have no Python
// frames. As the agent does, this lends their calls the stack of the thread
// that waits in backward(), marked as inferred.
class BackwardWaits {
 public:
  explicit BackwardWaits(StackTree& stacks) : stacks_(stacks) {}

  // For each Python event of one process.
  void note(const HostEvent& event, StackId callers);

  // After all of those. `stack` itself, unless it is autograd's and exactly one
  // thread was waiting.
  StackId complete(StackId stack, Nanos time);

 private:
  bool is_on_autograd_thread(StackId stack) const;
  void index();

  struct Wait {
    Nanos start;
    Nanos end;
    StackId stack;
    Nanos alone_from = 0;  // When the last of the earlier waits ends.
  };

  StackTree& stacks_;
  std::vector<Wait> waits_;
  bool is_indexed_ = false;
  std::map<std::pair<StackId, StackId>, StackId> completed_;
};

}  // namespace gpuprof::profile::traces
