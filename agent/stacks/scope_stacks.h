#pragma once

#include <unordered_map>
#include <unordered_set>

#include "agent/data/tables.h"
#include "agent/stacks/scopes.h"

namespace gpuprof::agent {

// Puts scopes on stacks, and the forward stack of a node before its evaluation.
// It runs on whichever thread holds the journal's lock.
class ScopeStacks {
 public:
  ScopeStacks() { forget(); }

  // Gives each its key, which tells it from any that push() would show
  // otherwise.
  void prepare(std::span<Scope> scopes);

  // These take prepared scopes.
  std::uint32_t push(Tables& tables, std::uint32_t caller, const Scope& scope);
  // The innermost one's stack if that needs no walk, and otherwise zero.
  std::uint32_t known_stack(Tables& tables, std::span<Scope> scopes);
  // Takes the innermost one's stack, which also tells those of the operators
  // that have called it directly.
  static void remember(const Tables& tables, std::span<Scope> scopes,
                       std::uint32_t stack);

  // Whether any of a thread's nodes from `first` up to `end` has no stack yet.
  bool lacks_forward(NodeId first, std::uint64_t end) const;
  void set_forward(NodeId first, std::uint64_t end, std::uint32_t stack);

  // To be called when the tables start anew.
  void forget();

 private:
  struct Forward {
    NodeId node;
    std::uint32_t stack = 0;
  };

  std::uint32_t graft(Tables& tables, std::uint32_t caller,
                      std::uint32_t forward) const;

  std::uint32_t epoch_ = 0;
  // The latest nodes. A newer one takes an older one's place.
  std::vector<Forward> forwards_;
  std::unordered_map<std::uint64_t, std::uint32_t> pushed_;
  std::unordered_set<std::uint32_t> evaluation_frames_;
  std::uint32_t marker_frame_ = 0;
};

}  // namespace gpuprof::agent
