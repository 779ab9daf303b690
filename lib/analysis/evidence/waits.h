// Whether a stack shows a thread waiting for other ranks, by the frames of
// torch.distributed, c10d, MPI and CUDA in it.
#pragma once

#include <string_view>

#include "lib/analysis/query/model.h"
#include "lib/profile/stack_fold.h"

namespace gpuprof::analysis {

// A waiting call, as the user knows it.
struct CallName {
  frameworks::WaitAction action = frameworks::WaitAction::kNamedCall;
  // "all_reduce", for kNamedCall. It lives as long as the stacks.
  std::string_view function = {};

  auto operator<=>(const CallName&) const = default;
};

struct Wait {
  using Kind = frameworks::WaitKind;

  const Frame* call = nullptr;
  // Without the frames above the last Python one.
  StackId python = kEmptyStack;
  StackId launch = kEmptyStack;  // Up to the outermost call that launches.
  Kind kind = Kind::kNone;
  bool lacks_native = false;  // Native frames were asked for, but are lost.
  bool has_native = false;
  bool in_autograd_thread = false;
  bool is_distributed = false;    // Some frame shows that ranks work together.
  bool in_torch = false;          // The innermost Python frame is PyTorch's.
  bool in_forward_stack = false;  // Of a node. It changes nothing else.

  CallName name() const;

  // Whether a thread in this state is waiting there. One that runs in
  // backward() is computing; in the other calls, it may be spinning.
  bool holds(Activity activity) const {
    return kind == Kind::kBackward
               ? activity == Activity::kBlocked
               : kind != Kind::kNone && activity != Activity::kGilWait &&
                     activity != Activity::kStopped;
  }
  // The same, for a rank. One that waits for its GPU may well wait for other
  // ranks, whose collectives run there.
  bool holds_rank(const Process& process, Activity activity) const {
    return process.rank.has_value() && holds(activity);
  }
};

StackFold<Wait> waits_of(const StackTree& stacks);

}  // namespace gpuprof::analysis
