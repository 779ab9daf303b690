#pragma once

#include <map>

#include "cli/import/trace.h"

namespace gpuprof::cli::traces {

// With a GPU, backward passes run on autograd's threads, which have no Python
// frames. As the agent does, this lends their calls the stack of the thread
// that waits in backward(), marked as inferred.
class BackwardWaits {
 public:
  explicit BackwardWaits(analysis::StackTree& stacks) : stacks_(stacks) {}

  // For each Python event of one process.
  void note(const HostEvent& event, analysis::StackId callers);

  // After all of those. `stack` itself, unless it is autograd's and exactly one
  // thread was waiting.
  analysis::StackId complete(analysis::StackId stack, Nanos time);

 private:
  bool is_autograds(analysis::StackId stack) const;
  void index();

  struct Wait {
    Nanos start;
    Nanos end;
    analysis::StackId stack;
    Nanos alone_from = 0;  // When the last of the earlier waits ends.
  };

  analysis::StackTree& stacks_;
  std::vector<Wait> waits_;
  bool is_indexed_ = false;
  std::map<std::pair<analysis::StackId, analysis::StackId>, analysis::StackId>
      completed_;
};

}  // namespace gpuprof::cli::traces
