// Where the nodes of CUDA graphs were recorded. The notes outlast windows, so
// their stacks are in tables of their own. Any thread may call these. They take
// one lock, which comes after the journal's, and call nothing under it.
#pragma once

#include <optional>
#include <string_view>

#include "agent/graphs/node.h"
#include "agent/graphs/stack_copier.h"

namespace gpuprof::agent::graphs {

// A node keeps the first stack that it is given. It is matched to no record
// until it has been described.
void note_stack(GraphNodeId node, const Tables& tables,
                std::uint32_t stack) noexcept;
// `kernel` is the mangled name, or null if that is unknown.
void describe(GraphNodeId node, NodeType type, const char* kernel) noexcept;

void note_clone(GraphNodeId original, GraphNodeId clone) noexcept;
// Its nodes keep their numbers. This does nothing if clones have been noted.
void note_executable(GraphId graph, GraphId executable) noexcept;
// Records of it may still come, so its notes are only the first to be evicted.
void note_destroyed(GraphId graph) noexcept;
// Some executable graph takes its work from another graph now.
void note_update() noexcept;

// In a forked child, where another thread may have held the lock.
void abandon_notes();

// Puts noted stacks into one window's tables. The journal's lock guards it.
class ReplayStacks {
 public:
  explicit ReplayStacks(StackCopier::Kept kept);

  // `replay`, a marker and the node's stack. Empty unless the node is known and
  // fits the record. `replay` is zero if the launch was not seen.
  std::optional<std::uint32_t> find(Tables& tables, std::uint32_t replay,
                                    const ReplayedNode& node,
                                    EventType::Kind kind,
                                    std::string_view name);

  // True once, after find() has met a graph of which nothing is known.
  bool take_unknown_graph();

  // To be called when the tables start anew.
  void forget() { copier_.forget(); }

 private:
  StackCopier copier_;
  std::uint64_t compactions_ = 0;
  bool met_unknown_graph_ = false;
  bool told_unknown_graph_ = false;
};

}  // namespace gpuprof::agent::graphs
