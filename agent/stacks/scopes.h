// The operators and ranges of PyTorch that a thread is in.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "agent/stacks/own_frames.h"
#include "lib/os/clock.h"

namespace gpuprof::agent {

// A node of an autograd graph, by the thread that made it and that thread's
// count of nodes. PyTorch numbers its threads from one.
struct NodeId {
  std::uint64_t thread = 0;
  std::uint64_t sequence = 0;

  bool operator==(const NodeId&) const = default;
};

// PyTorch numbers its backward passes, or graph tasks, from zero.
inline constexpr int kNoGraphTask = -1;

// It holds copies, since the call's own memory may be out of reach: a greenlet
// that is switched away takes its stack along.
struct Scope {
  enum class Kind : std::uint8_t {
    kOperator,
    kEvaluation,  // The autograd engine's operator around one node.
    kScript,      // A TorchScript function.
    kRange,       // Of record_function.
  };

  // All that is not kept from one call to the next for its capacity.
  struct Call {
    const void* id = nullptr;
    Kind kind = Kind::kOperator;
    Anchor anchor = {};             // The Python frame that made it.
    NodeId node = {};               // Of an evaluation.
    int graph_task = kNoGraphTask;  // The same.

    Nanos start = 0;  // Zero unless it is to be an event.
    std::uint64_t first_sequence = 0;
    std::uint64_t flops = 0;
    bool is_on_gpu = false;
    bool has_inner_flops = false;
    bool is_collective = false;

    // What ScopeStacks has worked out. Stacks are good for one epoch.
    std::uint64_t name_hash = 0;
    std::uint64_t key = 0;
    std::uint32_t epoch = 0;
    std::uint32_t forward = 0;
    std::uint32_t stack = 0;
  };

  Call call;
  std::string name;
  std::string inputs;
  // Of a range or a script, which another thread may end.
  std::shared_ptr<std::atomic<bool>> has_ended;
};

// One thread's. Ranges need not end in order.
class Scopes {
 public:
  // Null if the thread has never had one.
  static Scopes* of_this_thread();
  // Throws std::bad_alloc.
  static Scopes& make_for_this_thread();

  // Null if there are too many.
  Scope* push();
  // The innermost with this id, or null.
  Scope* find(const void* id);
  void remove(Scope& scope);

  // Outermost first.
  std::span<Scope> open() {
    if (may_end_elsewhere_ > 0) remove_ended();
    return std::span(scopes_).first(size_);
  }

  void let_end_elsewhere(Scope& scope,
                         std::shared_ptr<std::atomic<bool>> has_ended);

 private:
  void remove_ended();

  std::vector<Scope> scopes_;  // Those past `size_` are spare.
  std::size_t size_ = 0;
  std::size_t may_end_elsewhere_ = 0;
};

}  // namespace gpuprof::agent
