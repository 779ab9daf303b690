#pragma once

#include <span>

#include "agent/data/batch.h"
#include "agent/stacks/backward_waiter.h"
#include "agent/stacks/frame_walker.h"

namespace gpuprof::agent {

// Puts together the stack of an event: the waiter's frames on an autograd
// thread, then the thread's own with its scopes, then the native ones. It runs
// on whichever thread holds the journal's lock.
class CallStacks {
 public:
  explicit CallStacks(const Request& request);

  // A thread that calls PyTorch or CUDA shows whether it is autograd's. One
  // that allocates may only be starting, and not yet have its name or its
  // frames.
  enum class Caller : std::uint8_t { kFramework, kAnyCode };

  std::uint32_t intern_current(Tables& tables, std::span<const Address> native,
                               Nanos time, Caller caller = Caller::kFramework);

  // These two are of the calling thread's innermost scope. The first also
  // moves a range to the frame that goes on within it.
  std::uint32_t intern_range(Tables& tables, Nanos time);
  bool is_tied_to_forward();

  // Gives the current stack to those of these nodes that have none.
  void note_forward(Tables& tables, NodeId first, std::uint64_t end,
                    Nanos time);

  bool has_met_modules() const { return walker_ && walker_->has_met_modules(); }
  bool is_finalizing() const {
    return walker_ && walker_->frames().is_finalizing();
  }
  // Of the calling thread.
  bool is_collecting() const { return walker_ && walker_->is_collecting(); }

  // To be called when the tables start anew.
  void forget();

 private:
  std::span<Scope> prepared_scopes();
  std::uint32_t intern_python(Tables& tables, Nanos time, Caller caller,
                              FrameWalker::Extent extent);

  bool with_scopes_;
  ScopeStacks scope_stacks_;
  std::optional<cpython::Runtime> runtime_;
  std::optional<FrameWalker> walker_;
  std::optional<BackwardWaiter> waiter_;
};

std::uint32_t current_tid();

// In a forked child, whose one thread has a new id.
void forget_current_tid();

}  // namespace gpuprof::agent
