// Whether a stack shows a thread waiting for other ranks, by the frames of
// torch.distributed, c10d, MPI and CUDA in it.
#pragma once

#include <string_view>
#include <vector>

#include "lib/analysis/model.h"

namespace gpuprof::analysis {

struct Wait {
  enum class Kind : std::uint8_t {
    kNone,
    kBackward,  // If it is blocked there, DDP is reducing its gradients.
    kLaunch,    // If it stays there, the GPU's queue is full.
    kSync,      // For the GPU, which may itself be in a collective.
    kCollective,
    kPeer,  // A send or a receive, as between the stages of a pipeline.
  };

  Kind kind = Kind::kNone;
  std::string_view name = {};  // "all_reduce". It lives as long as the stacks.
  StackId python =
      kEmptyStack;  // Without the frames above the last Python one.
  StackId launch = kEmptyStack;  // Up to the outermost call that launches.
  bool lacks_native =
      false;  // It was to have native frames, and some are lost.
  bool has_native = false;
  bool in_autograd_thread = false;
  bool is_distributed = false;  // Some frame shows that ranks work together.
  bool in_torch = false;        // The innermost Python frame is PyTorch's.

  // A host may spin in any of the others.
  bool holds(Activity activity) const {
    return kind == Kind::kBackward
               ? activity == Activity::kBlocked
               : kind != Kind::kNone && activity != Activity::kGilWait &&
                     activity != Activity::kStopped;
  }
};

// By stack id.
std::vector<Wait> waits_of(const StackTree& stacks);

// Whether gloo, NCCL or c10d started it, by its name.
bool is_communication_thread(const Thread& thread);

}  // namespace gpuprof::analysis
